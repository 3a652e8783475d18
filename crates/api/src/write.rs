use std::sync::Arc;

/// A change that a plan asks for. All but `Create` fail unless the object is still as it was read.
#[derive(Clone, Debug, PartialEq)]
pub enum Write<K> {
    Create(K),
    /// Changes metadata and spec.
    Update {
        from: Arc<K>,
        to: K,
    },
    Status {
        from: Arc<K>,
        to: K,
    },
    Delete(Arc<K>),
}

impl<K: Clone + PartialEq> Write<K> {
    /// The update that `edit` makes, unless it changes nothing.
    pub fn update(from: &Arc<K>, edit: impl FnOnce(&mut K)) -> Option<Self> {
        edited(&**from, edit).map(|to| Self::Update { from: from.clone(), to })
    }

    /// The status write that `edit` makes, unless it changes nothing.
    pub fn status(from: &Arc<K>, edit: impl FnOnce(&mut K)) -> Option<Self> {
        edited(&**from, edit).map(|to| Self::Status { from: from.clone(), to })
    }
}

impl<K> Write<K> {
    /// The object as it is to be, or the one that is deleted.
    pub fn object(&self) -> &K {
        match self {
            Self::Create(to) | Self::Update { to, .. } | Self::Status { to, .. } => to,
            Self::Delete(object) => object,
        }
    }
}

fn edited<K: Clone + PartialEq>(from: &K, edit: impl FnOnce(&mut K)) -> Option<K> {
    let mut to = from.clone();
    edit(&mut to);
    (to != *from).then_some(to)
}

/// A Kubernetes Event to record on the object that was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}
