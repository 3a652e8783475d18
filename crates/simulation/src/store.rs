//! A simulated API server's objects of one kind, and a watch on them that lags.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use slipway_api::{
    Application, CapacityTarget, InstallationTarget, Meta, Release, RolloutBlock, TrafficTarget, Write,
};
use slipway_plan::Timestamp;

/// An object's `Arc` stands for its `resourceVersion`: each write makes a new one.
pub struct Store<K> {
    objects: RefCell<Rc<Vec<Arc<K>>>>,
    version: Cell<u64>,
}

/// How a write ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Written {
    Stored,
    /// The answer to a deletion has no version that a cache could wait for.
    Removed,
    Conflict,
}

impl<K> Store<K> {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { objects: RefCell::default(), version: Cell::new(0) })
    }

    pub fn all(&self) -> Rc<Vec<Arc<K>>> {
        self.objects.borrow().clone()
    }

    pub fn find(&self, is_it: impl Fn(&K) -> bool) -> Option<Arc<K>> {
        self.objects.borrow().iter().find(|object| is_it(object)).cloned()
    }

    pub fn version(&self) -> u64 {
        self.version.get()
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<Arc<K>>)) {
        edit(Rc::make_mut(&mut self.objects.borrow_mut()));
        self.version.set(self.version.get() + 1);
    }

    pub fn insert(&self, object: K) -> Written {
        self.change(|objects| objects.push(Arc::new(object)));
        Written::Stored
    }

    pub fn clear(&self) {
        self.change(Vec::clear);
    }

    /// Replaces or removes the object, unless it has changed since `from` was read.
    pub fn swap(&self, from: &Arc<K>, to: Option<K>) -> Written {
        let Some(position) = self.objects.borrow().iter().position(|object| Arc::ptr_eq(object, from)) else {
            return Written::Conflict;
        };
        let written = if to.is_some() { Written::Stored } else { Written::Removed };
        self.change(|objects| match to {
            Some(to) => objects[position] = Arc::new(to),
            None => drop(objects.remove(position)),
        });
        written
    }

    pub fn edit(&self, from: &Arc<K>, edit: impl FnOnce(&mut K)) -> Written
    where
        K: Clone,
    {
        let mut to = K::clone(from);
        edit(&mut to);
        self.swap(from, Some(to))
    }
}

pub trait Custom: Resource + Clone {
    fn has_spec_of(&self, other: &Self) -> bool;
}

macro_rules! impl_custom {
    ($($kind:ty),*) => {$(
        impl Custom for $kind {
            fn has_spec_of(&self, other: &Self) -> bool {
                self.spec == other.spec
            }
        }
    )*};
}

impl_custom!(Application, Release, RolloutBlock, InstallationTarget, CapacityTarget, TrafficTarget);

impl<K: Custom> Store<K> {
    /// With generations, UIDs and finalizers as the real server has them.
    pub fn apply(&self, write: Write<K>) -> Written {
        let is_held =
            |object: &K| object.meta().finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty());
        let next_generation = |object: &mut K| *object.meta_mut().generation.get_or_insert(0) += 1;
        match write {
            Write::Create(object) if self.find(|other| other.name() == object.name()).is_some() => {
                Written::Conflict
            }
            Write::Create(mut object) => {
                let meta = object.meta_mut();
                (meta.uid, meta.generation) = (Some(format!("uid{}", self.version())), Some(1));
                self.insert(object)
            }
            Write::Update { from, to } if to.is_terminating() && !is_held(&to) => self.swap(&from, None),
            Write::Update { from, mut to } => {
                if !to.has_spec_of(&from) {
                    next_generation(&mut to);
                }
                self.swap(&from, Some(to))
            }
            Write::Status { from, to } => self.swap(&from, Some(to)),
            Write::Delete(object) if !is_held(&object) => self.swap(&object, None),
            Write::Delete(object) => self.edit(&object, |object| {
                object.meta_mut().deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
                next_generation(object);
            }),
        }
    }
}

/// A program's cache of one kind.
pub struct View<K> {
    store: Rc<Store<K>>,
    objects: RefCell<Rc<Vec<Arc<K>>>>,
    lag: Lag,
}

#[derive(Default)]
pub struct Lag {
    version: Cell<u64>,
    /// The program's own last write that it had an answer to.
    awaited: Cell<u64>,
    /// While set, the watch delivers nothing.
    pub is_stalled: Cell<bool>,
}

impl Lag {
    pub fn version(&self) -> u64 {
        self.version.get()
    }
}

impl<K> View<K> {
    pub fn of(store: &Rc<Store<K>>) -> Self {
        Self { store: store.clone(), objects: RefCell::default(), lag: Lag::default() }
    }

    pub fn get(&self) -> Vec<Arc<K>> {
        self.objects.borrow().to_vec()
    }
}

pub trait Watch {
    fn lag(&self) -> &Lag;
    fn newest(&self) -> u64;
    fn relist(&self);

    fn is_behind(&self) -> bool {
        self.lag().version.get() < self.newest()
    }

    /// Whether it has yet to show a write of the program's own.
    fn is_awaiting(&self) -> bool {
        self.lag().version.get() < self.lag().awaited.get()
    }

    fn await_newest(&self) {
        self.lag().awaited.set(self.newest());
    }
}

impl<K> Watch for View<K> {
    fn lag(&self) -> &Lag {
        &self.lag
    }

    fn newest(&self) -> u64 {
        self.store.version()
    }

    fn relist(&self) {
        self.objects.replace(self.store.all());
        self.lag.version.set(self.store.version());
    }
}
