//! The memory that downloads share. When it runs out, the largest gives way, so none can keep it from the others.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

/// In the error of a download that has given way.
pub const GAVE_WAY: &str = "is the largest of the downloads that take all of their";
/// Others may have taken what the largest has left.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub struct Room {
    mib: usize,
    free: Semaphore,
    shares: Mutex<Vec<Weak<Share>>>,
}

/// One download's part of it.
pub struct Share {
    room: &'static Room,
    held: Mutex<Vec<SemaphorePermit<'static>>>,
    is_in_the_way: Notify,
}

impl Room {
    pub const fn new(mib: usize) -> Self {
        Self { mib, free: Semaphore::const_new(mib), shares: Mutex::new(Vec::new()) }
    }

    pub fn share(&'static self) -> Arc<Share> {
        let share = Arc::new(Share { room: self, held: Mutex::default(), is_in_the_way: Notify::new() });
        let mut shares = self.shares.lock();
        shares.retain(|it| it.strong_count() > 0);
        shares.push(Arc::downgrade(&share));
        share
    }

    async fn take_one(&'static self) -> SemaphorePermit<'static> {
        loop {
            if let Ok(Ok(permit)) = tokio::time::timeout(LOOK_AGAIN, self.free.acquire()).await {
                return permit;
            }
            let largest = self.shares.lock().iter().filter_map(Weak::upgrade).max_by_key(|it| it.mib());
            largest.inspect(|it| it.is_in_the_way.notify_one());
        }
    }
}

impl Share {
    fn mib(&self) -> usize {
        self.held.lock().len()
    }

    /// The first MiB needs no room. It may wait for ever, so it belongs in [`Self::unless_in_the_way`].
    pub async fn grow_to(&self, bytes: usize) {
        while self.mib() < bytes >> 20 {
            let more = self.room.take_one().await;
            self.held.lock().push(more);
        }
    }

    /// The error completes a sentence about the download's URL.
    pub async fn unless_in_the_way<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        tokio::select! {
            outcome = work => Ok(outcome),
            () = self.is_in_the_way.notified() => Err(format!("{GAVE_WAY} {} MiB", self.room.mib)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_largest_download_gives_way_even_if_it_stands_still() {
        static ROOM: Room = Room::new(10);
        let (largest, stalled, late) = (ROOM.share(), ROOM.share(), ROOM.share());
        tokio::join!(largest.grow_to(6 << 20), stalled.grow_to(4 << 20));
        let stands_still = async move { largest.unless_in_the_way(std::future::pending::<()>()).await };
        let (gave_way, grown) = tokio::join!(stands_still, late.unless_in_the_way(late.grow_to(3 << 20)));
        assert_eq!((gave_way, grown), (Err(format!("{GAVE_WAY} 10 MiB")), Ok(())));
        assert!(late.unless_in_the_way(late.grow_to(7 << 20)).await.is_err());
        assert_eq!(stalled.mib(), 4);
    }
}
