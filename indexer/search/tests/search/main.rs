//! The search stage, through its public interface.

mod filters;
mod history;
mod matching;
mod owners;
mod paging;
mod ranking;
mod semantic;
mod stopping;
mod storage;
mod support;
