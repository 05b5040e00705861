//! Loads a BERT sentence encoder, and runs it on the CPU.

use std::{
    fs,
    path::{Path, PathBuf},
};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use tokenizers::{Tokenizer, TruncationParams};
use toolbooth_protocol::Hash;

use super::{cache::Key, hub::Hub};
use crate::{SearchError, words};

pub(super) type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
pub(super) const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];

/// How much of a text the model reads, which bounds the time it takes.
const TOKENS: usize = 128;
const TEXT_BYTES: usize = 1_024;
/// A name's part in a passage's vector, against its description's.
const NAME_WEIGHT: f32 = 0.5;
/// Change this with any change to how vectors are made, so that kept ones are not used.
const RECIPE: &[u8] = b"1";

/// A tool or one function, as the model reads it.
pub(super) struct Passage {
    name: Box<str>,
    description: Box<str>,
}

impl Passage {
    pub(super) fn new(name: &str, description: &str) -> Self {
        Self { name: words::spell_out(start(name)).into(), description: start(description).into() }
    }

    pub(super) fn key(&self) -> Key {
        Hash::keccak(format!("{}\0{}", self.name, self.description)).0
    }
}

fn start(text: &str) -> &str {
    text[..text.floor_char_boundary(TEXT_BYTES)].trim()
}

pub(super) struct Model {
    name: String,
    bert: BertModel,
    tokenizer: Tokenizer,
    pub(super) dimensions: usize,
    /// Tells this model's vectors from any other's.
    pub(super) fingerprint: String,
}

impl Model {
    pub(super) fn load(name: &str) -> Result<Self, SearchError> {
        Self::try_load(name).map_err(|cause| SearchError::Model { model: name.into(), cause })
    }

    fn try_load(name: &str) -> Fallible<Self> {
        let folder = folder(name)?;
        let read = |file| fs::read(folder.join(file)).map_err(|error| format!("{file}: {error}"));
        let config_json = read(CONFIG)?;
        let config: Config = serde_json::from_slice(&config_json)
            .map_err(|error| format!("config.json is not a BERT model's: {error}"))?;
        let tokenizer_json = read(TOKENIZER)?;
        let weights = read(WEIGHTS)?;

        // Training changes nearly every weight, so a sample of them tells models apart.
        let mut identity = [RECIPE, &config_json, &tokenizer_json].concat();
        identity.extend(weights.iter().step_by(1_021));
        let fingerprint =
            Hash::keccak(identity).0[..8].iter().map(|b| format!("{b:02x}")).collect();

        let mut tokenizer = Tokenizer::from_bytes(tokenizer_json)?;
        let max_length = TOKENS.min(config.max_position_embeddings);
        tokenizer.with_padding(None);
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        let bert = BertModel::load(weights, &config)?;
        Ok(Self { name: name.into(), bert, tokenizer, dimensions: config.hidden_size, fingerprint })
    }

    pub(super) fn query(&self, text: &str) -> Result<Vec<i8>, SearchError> {
        Ok(quantize(self.embed(start(text))?))
    }

    /// Embeds the two parts apart: in one text, a long description would drown the name.
    pub(super) fn passage(&self, passage: &Passage) -> Result<Vec<i8>, SearchError> {
        let mut sum = vec![0.0; self.dimensions];
        for (text, weight) in [(&passage.name, NAME_WEIGHT), (&passage.description, 1.0)] {
            if !text.is_empty() {
                sum.iter_mut().zip(self.embed(text)?).for_each(|(sum, x)| *sum += weight * x);
            }
        }
        Ok(quantize(sum))
    }

    /// The mean of the tokens' vectors, at length one. Texts go through singly, so that a vector
    /// never depends on its neighbours in a batch.
    fn embed(&self, text: &str) -> Result<Vec<f32>, SearchError> {
        let run = || -> Fallible<Vec<f32>> {
            let tokens = self.tokenizer.encode(text, true)?;
            let ids = Tensor::new(tokens.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
            let states = self.bert.forward(&ids, &ids.zeros_like()?, None)?;
            Ok(states.squeeze(0)?.mean(0)?.to_vec1()?)
        };
        run().map(unit).map_err(|cause| SearchError::Model { model: self.name.clone(), cause })
    }
}

/// Where the model's files are: the folder that it names, or its download from Hugging Face.
fn folder(model: &str) -> Fallible<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !model.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
        return Err("the model is neither a folder nor a Hugging Face name (owner/model)".into());
    }
    Hub::from_env().folder(model)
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

fn quantize(vector: Vec<f32>) -> Vec<i8> {
    let scale = scale(vector.len());
    unit(vector).into_iter().map(|x| (x * scale).round() as i8).collect()
}
