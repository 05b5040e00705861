//! The text index: tantivy keeps the postings, and `plan` and `score` rank with them.
//!
//! Tantivy's own BM25 counts deleted documents until a merge, so two replicas with the same tools
//! would rank them differently. Here a score depends on the live tools only.

mod details;
mod digest;
mod directory;
mod document;
mod impact;
mod lexicon;
mod lists;
mod outlines;
mod plan;
mod score;
mod vocabulary;

use std::{io, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use tantivy::{
    Directory, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, Result, Searcher,
    SegmentReader, Term,
    directory::{WatchCallback, WatchHandle},
    indexer::IndexWriterOptions,
    merge_policy::LogMergePolicy,
    schema::{
        FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions,
    },
    store::Compressor,
};
use toolbooth_protocol::ToolDefinition;

pub(crate) use self::{details::Details, plan::Plan};
use self::{digest::Digest, directory::Files, document::Documents, impact::Impacts};
use crate::folder::{Checkpoint, Folder};

/// A hit reads one block of stored details.
const DETAILS_BLOCK_BYTES: usize = 4_096;
const WRITER_BYTES: usize = 16_000_000;
const POSITION: &str = "position";

/// Each tool is one document.
#[derive(Clone, Copy)]
struct Fields {
    position: Field,
    /// The name's key, for exact matches.
    name: Field,
    /// Stems, with their impacts on the tool's score.
    stems: Field,
    /// Words as they are spelt, to look prefixes and typos up in.
    spellings: Field,
    details: Field,
}

pub(crate) struct Text {
    fields: Fields,
    with_passages: bool,
    files: Files,
    reader: IndexReader,
    /// What queries read.
    pub(crate) published: Arc<Mutex<Snapshot>>,
    writer: Mutex<IndexWriter>,
    /// Held during a change, so that what is published never runs ahead of the table.
    gate: Arc<Mutex<()>>,
    _merge_watch: WatchHandle,
}

impl Text {
    /// Opens the index that was `saved`, or an empty one.
    pub(crate) fn open(
        folder: Arc<Folder>,
        saved: Option<&Checkpoint>,
        with_passages: bool,
    ) -> Result<Self> {
        let text = |tokenizer, record| {
            let indexing = TextFieldIndexing::default().set_fieldnorms(false);
            let indexing = indexing.set_tokenizer(tokenizer).set_index_option(record);
            TextOptions::default().set_indexing_options(indexing)
        };
        let mut schema = Schema::builder();
        let fields = Fields {
            position: schema.add_u64_field(POSITION, INDEXED | FAST),
            name: schema.add_text_field("name", text("raw", IndexRecordOption::WithFreqs)),
            stems: schema.add_text_field("stems", text("impacts", IndexRecordOption::WithFreqs)),
            spellings: schema
                .add_text_field("spellings", text("whitespace", IndexRecordOption::Basic)),
            details: schema.add_bytes_field("details", STORED),
        };
        let settings = IndexSettings {
            docstore_compression: Compressor::None,
            docstore_compress_dedicated_thread: false,
            docstore_blocksize: DETAILS_BLOCK_BYTES,
            ..IndexSettings::default()
        };
        let files = Files::open(folder, saved)?;
        let builder = tantivy::Index::builder().schema(schema.build()).settings(settings);
        let index = match saved {
            Some(_) => tantivy::Index::open(files.clone())?,
            None => builder.open_or_create(files.clone())?,
        };
        index.tokenizers().register("impacts", Impacts);

        // Every block makes a tiny segment, and every segment costs each query a few look-ups.
        let mut merges = LogMergePolicy::default();
        merges.set_min_num_segments(3);
        merges.set_min_layer_size(64);
        merges.set_level_log_size(2.0);
        // A merge has a whole segment in memory at once, so there is one at a time, of bounded size.
        merges.set_max_docs_before_merge(20_000);
        merges.set_del_docs_ratio_before_merge(0.25);
        let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES);
        let writer = index.writer_with_options(options.num_merge_threads(1).build())?;
        writer.set_merge_policy(Box::new(merges));

        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual);
        let reader: IndexReader = reader.doc_store_cache_num_blocks(0).try_into()?;
        let blank = Snapshot { fields, searcher: reader.searcher(), digests: Arc::default() };
        let published = Arc::new(Mutex::new(blank.successor(&reader)?));
        let gate = Arc::new(Mutex::new(()));
        let take_up_merges = WatchCallback::new({
            let (reader, published, gate) = (reader.clone(), published.clone(), gate.clone());
            move || {
                let _between_changes = gate.lock();
                let current = published.lock().clone();
                // On failure the old segments stay in use, and they hold the same tools.
                if let Ok(merged) = current.successor(&reader) {
                    *published.lock() = merged;
                }
            }
        });
        let _merge_watch = index.directory().watch(take_up_merges)?;
        let writer = Mutex::new(writer);
        Ok(Self { fields, with_passages, files, reader, published, writer, gate, _merge_watch })
    }

    /// Starts a change, once any other has ended.
    pub(crate) fn change(&self) -> Change<'_> {
        Change {
            text: self,
            writer: self.writer.lock(),
            _gate: self.gate.lock(),
            documents: Documents::new(self.fields, self.with_passages),
        }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.published.lock().clone()
    }

    /// Deletes those of these files that are not in use.
    pub(crate) fn release(&self, names: &[String]) {
        self.files.release(names);
    }
}

/// Edits that queries see only after `commit` and `publish`.
pub(crate) struct Change<'a> {
    text: &'a Text,
    writer: MutexGuard<'a, IndexWriter>,
    _gate: MutexGuard<'a, ()>,
    documents: Documents,
}

impl Change<'_> {
    pub(crate) fn set(&mut self, position: u32, tool: Option<&ToolDefinition>) -> Result<()> {
        self.writer.delete_term(Term::from_field_u64(self.text.fields.position, position.into()));
        if let Some(tool) = tool {
            self.writer.add_document(self.documents.of(position, tool))?;
        }
        Ok(())
    }

    pub(crate) fn commit(&mut self) -> Result<Snapshot> {
        self.writer.commit()?;
        self.text.snapshot().successor(&self.text.reader)
    }

    pub(crate) fn publish(&self, committed: Snapshot) {
        *self.text.published.lock() = committed;
    }

    /// Enters what is published in `checkpoint`.
    pub(crate) fn list_files(&self, checkpoint: &mut Checkpoint) -> io::Result<()> {
        self.text.files.list(checkpoint)
    }
}

/// The text index at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    fields: Fields,
    searcher: Searcher,
    /// One for each of the searcher's segments.
    digests: Arc<[Arc<Digest>]>,
}

impl Snapshot {
    /// All that is committed now. Segments that this one has too keep their digests.
    fn successor(&self, reader: &IndexReader) -> Result<Self> {
        reader.reload()?;
        let searcher = reader.searcher();
        let digest = |segment: &SegmentReader| match self
            .digests
            .iter()
            .find(|known| known.segment == segment.segment_id())
        {
            Some(known) => Ok(known.clone()),
            None => Digest::of(segment, self.fields).map(Arc::new),
        };
        let digests = searcher.segment_readers().iter().map(digest).collect::<Result<_>>()?;
        Ok(Self { fields: self.fields, searcher, digests })
    }

    fn segments(&self) -> impl Iterator<Item = (&SegmentReader, &Arc<Digest>)> {
        self.searcher.segment_readers().iter().zip(self.digests.iter())
    }
}
