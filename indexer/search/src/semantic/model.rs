//! Loads a sentence encoder, and turns queries and passages into vectors.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tokenizers::{Tokenizer, TruncationParams};
use toolbooth_protocol::Hash;

use super::{encoder::Encoder, hub::Hub};
use crate::{
    SearchError,
    passage::{Passage, start},
};

pub(super) type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
/// The first of these that a model has is used.
pub(super) const WEIGHTS: [&str; 2] = ["onnx/model_quantized.onnx", "onnx/model.onnx"];

/// How much of a text the model reads, which bounds the time it takes.
const TOKENS: usize = 128;
/// A query of more than twice this many tokens also gets a vector for each stretch of about as many.
const STRETCH_TOKENS: usize = 8;
/// A name's part in a passage's vector, against its description's.
const NAME_WEIGHT: f32 = 0.5;
/// What every passage says, and so tells none from another. This share of its vector is taken off
/// theirs, or a vague description would be close to every query.
const GENERIC: &str = "A tool";
const GENERIC_WEIGHT: f32 = 0.65;
/// Change this with any change to how vectors are made, so that kept ones are not used.
const RECIPE: &[u8] = b"2";

/// An embedding model.
pub struct Model {
    name: String,
    encoder: Encoder,
    tokenizer: Tokenizer,
    generic: Vec<f32>,
    fixed_queries: Mutex<HashMap<String, Vec<i8>>>,
    fingerprint: String,
    weights: PathBuf,
}

impl Model {
    /// `name` is a folder or a Hugging Face name, which is downloaded if need be.
    pub fn load(name: &str) -> Result<Self, SearchError> {
        let loaded = Self::try_load(name);
        let model = loaded.map_err(|cause| SearchError::Model { model: name.into(), cause })?;
        Ok(Self { generic: model.embed(GENERIC)?, ..model })
    }

    fn try_load(name: &str) -> Fallible<Self> {
        let folder = folder(name)?;
        let read = |file| fs::read(folder.join(file)).map_err(|error| format!("{file}: {error}"));
        let config_json = read(CONFIG)?;
        let config: serde_json::Value =
            serde_json::from_slice(&config_json).map_err(|error| format!("{CONFIG}: {error}"))?;
        let positions = config["max_position_embeddings"]
            .as_u64()
            .ok_or("config.json is not a BERT model's: it has no max_position_embeddings")?;
        let tokenizer_json = read(TOKENIZER)?;
        let file = WEIGHTS.into_iter().find(|file| folder.join(file).exists());
        let file = file.ok_or_else(no_weights)?;
        let weights = read(file)?;

        // Training changes nearly every weight, so a sample of them tells models apart.
        let mut identity = [RECIPE, &config_json, &tokenizer_json].concat();
        identity.extend(weights.iter().step_by(1_021));
        let fingerprint =
            Hash::keccak(identity).0[..8].iter().map(|b| format!("{b:02x}")).collect();

        let mut tokenizer = Tokenizer::from_bytes(tokenizer_json)?;
        let max_length = TOKENS.min(usize::try_from(positions)?);
        tokenizer.with_padding(None);
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        Ok(Self {
            name: name.into(),
            encoder: Encoder::load(weights).map_err(|error| format!("{file}: {error}"))?,
            tokenizer,
            generic: Vec::new(),
            fixed_queries: Mutex::default(),
            fingerprint,
            weights: folder.join(file),
        })
    }

    /// The file that its weights were read from.
    pub fn weights(&self) -> &Path {
        &self.weights
    }

    /// Tells this model's vectors from any other's.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub(super) fn dimensions(&self) -> usize {
        self.generic.len()
    }

    /// The query's vector, and its stretches', which all come from one run of the model.
    pub(super) fn query(&self, text: &str) -> Result<(Vec<i8>, Vec<Vec<i8>>), SearchError> {
        let tokens = self.tokens(start(text))?;
        // The first and the last only mark the ends.
        let words = tokens.get(1..tokens.len() - 1).filter(|it| it.len() > 2 * STRETCH_TOKENS);
        let stretches = words.into_iter().flat_map(|words| {
            words.chunks(words.len().div_ceil(words.len().div_ceil(STRETCH_TOKENS)))
        });
        Ok((quantize(mean(&tokens)), stretches.map(mean).map(quantize).collect()))
    }

    /// The vector of one of a few texts of our own, which is embedded once.
    pub(super) fn fixed_query(&self, text: &str) -> Result<Vec<i8>, SearchError> {
        let mut known = self.fixed_queries.lock();
        let vector = known.get(text).cloned().map_or_else(|| self.embed(text).map(quantize), Ok)?;
        Ok(known.entry(text.into()).or_insert(vector).clone())
    }

    /// Embeds the two parts apart: in one text, a long description would drown the name.
    pub(super) fn passage(&self, passage: &Passage) -> Result<Vec<i8>, SearchError> {
        let mut sum = vec![0.0; self.dimensions()];
        for (text, weight) in [(&passage.name, NAME_WEIGHT), (&passage.description, 1.0)] {
            if !text.is_empty() {
                add(&mut sum, &self.embed(text)?, weight);
            }
        }
        Ok(quantize(self.without_generic(sum)))
    }

    pub(super) fn without_generic(&self, vector: Vec<f32>) -> Vec<f32> {
        let mut vector = unit(vector);
        add(&mut vector, &self.generic, -GENERIC_WEIGHT);
        vector
    }

    /// The mean of the tokens' vectors, at length one.
    pub fn embed(&self, text: &str) -> Result<Vec<f32>, SearchError> {
        Ok(mean(&self.tokens(text)?))
    }

    /// A vector for each token, of which there is at least one. Texts go through singly, so that a
    /// vector never depends on its neighbours in a batch.
    fn tokens(&self, text: &str) -> Result<Vec<Vec<f32>>, SearchError> {
        let run = || -> Fallible<Vec<Vec<f32>>> {
            let tokens = self.tokenizer.encode_fast(text, true)?;
            let states = self.encoder.run(tokens.get_ids())?;
            let dimensions = states.len().checked_div(tokens.len()).filter(|it| *it > 0);
            let dimensions = dimensions.ok_or("it gives no vector for a token")?;
            Ok(states.chunks_exact(dimensions).map(Vec::from).collect())
        };
        run().map_err(|cause| SearchError::Model { model: self.name.clone(), cause })
    }
}

fn mean(vectors: &[Vec<f32>]) -> Vec<f32> {
    let mut sum = vec![0.0; vectors[0].len()];
    vectors.iter().for_each(|vector| add(&mut sum, vector, 1.0));
    unit(sum)
}

pub(super) fn no_weights() -> String {
    format!("it has no ONNX file, at {}: export it to ONNX first", WEIGHTS.join(" or "))
}

/// Whether `model` is a Hugging Face name, and no folder's.
pub(crate) fn is_on_hub(model: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    model.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
        && !Path::new(model).is_dir()
}

/// Whether Hugging Face's cache has the whole of `model`.
pub(crate) fn is_downloaded(model: &str) -> bool {
    hub().is_ok_and(|hub| hub.cached(model).is_some())
}

/// Makes sure that the files of `model` are on this machine. It blocks, perhaps for minutes.
pub fn download(model: &str) -> Result<(), SearchError> {
    folder(model).map(drop).map_err(|cause| SearchError::Model { model: model.into(), cause })
}

/// Where the model's files are: the folder that it names, or its download from Hugging Face.
fn folder(model: &str) -> Fallible<PathBuf> {
    if is_on_hub(model) {
        hub()?.folder(model)
    } else if Path::new(model).is_dir() {
        Ok(model.into())
    } else {
        Err("the model is neither a folder nor a Hugging Face name (owner/model)".into())
    }
}

fn hub() -> Fallible<Hub> {
    Hub::new(|name| std::env::var(name).ok())
}

fn add(sum: &mut [f32], vector: &[f32], weight: f32) {
    sum.iter_mut().zip(vector).for_each(|(sum, x)| *sum += weight * x);
}

fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::EPSILON);
    vector.iter_mut().for_each(|x| *x /= length);
    vector
}

/// The length of a vector of bytes. A byte then holds five times a component's usual size.
pub(super) fn scale(dimensions: usize) -> f32 {
    f32::from(i8::MAX) * (dimensions as f32).sqrt() / 5.0
}

pub(super) fn quantize(vector: Vec<f32>) -> Vec<i8> {
    let scale = scale(vector.len());
    unit(vector).into_iter().map(|x| (x * scale).round() as i8).collect()
}
