// An async fn, whose call only makes a future, and a plain function.
use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

#[inline(never)]
fn plain(n: usize) -> usize {
    n + 1
}

#[inline(never)]
async fn load(n: usize) -> usize {
    plain(n) * 2
}

fn main() {
    let waker = Waker::from(Arc::new(Idle));
    let mut future = Box::pin(load(std::env::args().count()));
    println!("{:?}", future.as_mut().poll(&mut Context::from_waker(&waker)));
}
