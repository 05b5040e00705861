//! The options of search by meaning.

/// It is small enough for a CPU, and the blend's weights were tuned with it.
const USUAL_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

#[derive(clap::Args)]
pub(crate) struct Semantic {
    /// Search by words alone, and download no model; TOOLBOOTH_NO_SEMANTIC=1 makes this the default
    #[arg(long, conflicts_with_all = ["semantic", "embedding_model"])]
    no_semantic: bool,
    /// Search by meaning as well as by words, which is the default; this downloads 24 MB once
    #[arg(long)]
    semantic: bool,
    /// The same with this model: a Hugging Face name, or a folder
    #[arg(long, value_name = "MODEL")]
    embedding_model: Option<String>,
}

impl Semantic {
    pub(crate) fn model(self) -> Option<String> {
        let variable = std::env::var("TOOLBOOTH_NO_SEMANTIC").unwrap_or_default();
        let is_unset = ["", "0", "false", "no", "off"].contains(&&*variable.trim().to_lowercase());
        let by_default = cfg!(feature = "semantic") && is_unset && !self.no_semantic;
        self.embedding_model.or((self.semantic || by_default).then(|| USUAL_MODEL.into()))
    }
}
