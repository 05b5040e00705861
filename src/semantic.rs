//! The options that turn on search by meaning.

/// It is small enough for a CPU, and the blend's weights were tuned with it.
const USUAL_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

#[derive(clap::Args)]
pub(crate) struct Semantic {
    /// Search by meaning as well as by words; this downloads a model of 24 MB once
    #[arg(long)]
    semantic: bool,
    /// The same with this model: a Hugging Face name, or a folder
    #[arg(long, value_name = "MODEL")]
    embedding_model: Option<String>,
}

impl Semantic {
    pub(crate) fn model(self) -> Option<String> {
        self.embedding_model.or(self.semantic.then(|| USUAL_MODEL.into()))
    }
}
