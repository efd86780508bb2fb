//! Whether a server has had anything to do, for a supervisor that sleeps while it has not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

type Listener = Box<dyn FnOnce() + Send>;

#[derive(Clone, Default)]
pub struct Activity(Arc<(AtomicBool, Mutex<Option<Listener>>)>);

impl Activity {
    /// Call it before taking any lock, so that work which hangs is known to have begun.
    pub fn note(&self) {
        let (is_busy, listener) = &*self.0;
        if !is_busy.swap(true, Ordering::SeqCst) {
            listener.lock().take().into_iter().for_each(|listener| listener());
        }
    }

    /// Whether there was any since the last call. `on_next` is called when there is more.
    pub fn take(&self, on_next: impl FnOnce() + Send + 'static) -> bool {
        let (is_busy, listener) = &*self.0;
        let mut listener = listener.lock();
        *listener = Some(Box::new(on_next));
        is_busy.swap(false, Ordering::SeqCst)
    }
}
