//! What a server holds for one caller: a connection and, if it is a command, folders.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    connection::Connection,
    process::{Folders, Program},
};
use crate::{error::Error, upstream::origin::Caller};

pub(super) struct Session {
    user: User,
    /// It declares no capabilities.
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// The same, for ending it without a wait.
    latest: Mutex<Weak<Connection>>,
    folders: Mutex<Option<Arc<Folders>>>,
}

enum User {
    Caller(Caller),
    Named(&'static str),
}

impl Session {
    pub(super) fn of(caller: Caller) -> Self {
        Self::new(User::Caller(caller), None)
    }

    /// One that is no single caller's, with the home of that name.
    pub(super) fn named(name: &'static str) -> Self {
        Self::new(User::Named(name), None)
    }

    pub(super) fn within(folders: Arc<Folders>) -> Self {
        Self::new(User::Named("probe"), Some(folders))
    }

    fn new(user: User, folders: Option<Arc<Folders>>) -> Self {
        let (connection, latest) = Default::default();
        Self { user, connection, latest, folders: folders.into() }
    }

    /// Its connection, if that proves usable within `patience`, and else the one that `dial` makes.
    pub(super) async fn connection(
        &self,
        patience: Duration,
        dial: impl Future<Output = Result<Arc<Connection>, Error>>,
    ) -> Result<Arc<Connection>, Error> {
        let mut lasting = self.connection.lock().await;
        if let Some(connection) = &*lasting
            && connection.is_usable(patience).await
        {
            return Ok(connection.clone());
        }
        // Calls that are under way keep the old connection until they end.
        *lasting = None;
        let connection = lasting.insert(dial.await?);
        *self.latest.lock() = Arc::downgrade(connection);
        Ok(connection.clone())
    }

    pub(super) fn folders(&self, program: &Program) -> Result<Arc<Folders>, Error> {
        let mut folders = self.folders.lock();
        if let Some(folders) = &*folders {
            return Ok(folders.clone());
        }
        let home = match self.user {
            User::Caller(caller) => program.homes.of_caller(&caller.name()),
            User::Named(name) => program.homes.named(name),
        };
        Ok(folders.insert(program.folders(home)?).clone())
    }

    /// Lets its home, if it has one, outlive it.
    pub(super) fn keep_home(&self) {
        if let Some(folders) = self.folders.lock().as_ref().filter(|it| !it.home.is_kept()) {
            folders.home.keep();
        }
    }

    /// Ends its process and removes its files, if they are over the limit. It reads the disk.
    pub(super) fn end_if_too_large(&self, program: &Program) {
        let Some(folders) = self.folders.lock().clone() else { return };
        if program.homes.is_too_large(&[&folders.home, &folders.temporary]) {
            tracing::warn!("a caller's files are over their limit, so they are removed");
            let mut current = self.folders.lock();
            if let Some(connection) = self.latest.lock().upgrade() {
                connection.close();
            }
            folders.home.discard();
            *current = None;
        }
    }
}
