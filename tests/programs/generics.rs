// Calls each generic function twice, with different types. No two instances have the same code.
use std::mem::size_of;

static mut SINK: usize = 0;

#[inline(never)]
fn note(number: usize) {
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), number) }
}

struct Stack<T>(Vec<T>);

impl<T> Stack<T> {
    #[inline(never)]
    fn push(&mut self, item: T) {
        self.0.push(item)
    }

    #[inline(never)]
    fn convert<U>(&self) {
        note(100 + size_of::<T>() + size_of::<U>())
    }

    #[inline(always)]
    fn inlined(&self) {
        note(200 + size_of::<T>())
    }
}

mod elsewhere {
    impl<T> super::Stack<T> {
        #[inline(never)]
        pub fn clear(&mut self) {
            super::note(300 + std::mem::size_of::<T>())
        }
    }
}

trait Show: Sized {
    fn show(&self);

    #[inline(never)]
    fn provided(&self) {
        note(400 + std::any::type_name::<Self>().len())
    }
}

impl<T> Show for Stack<T> {
    #[inline(never)]
    fn show(&self) {
        note(500 + size_of::<T>())
    }
}

#[inline(never)]
fn twice<T>(_: T) {
    note(600 + size_of::<T>())
}

#[inline(never)]
fn call(closure: &dyn Fn()) {
    closure()
}

#[inline(never)]
fn with_closure<T>() {
    call(&|| note(700 + size_of::<T>()))
}

fn main() {
    let (mut bytes, mut words) = (Stack(vec![1u8]), Stack(vec!["a"]));
    bytes.push(2);
    words.push("b");
    bytes.convert::<u16>();
    words.convert::<Vec<u8>>();
    bytes.inlined();
    words.inlined();
    bytes.clear();
    words.clear();
    bytes.show();
    words.show();
    bytes.provided();
    words.provided();
    twice(1u8);
    twice(usize::count_ones as fn(usize) -> u32);
    with_closure::<u8>();
    with_closure::<u64>();
}
