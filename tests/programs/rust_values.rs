// Takes and returns enums, vectors, slices and strings.
#![allow(dead_code)]
use std::rc::Rc;

enum Message {
    Quit,
    Move { x: i32, y: i32 },
    Write(String),
    Pair(u8, bool),
}

fn find(key: &str, limit: Option<u32>) -> Option<u64> {
    let found = match limit {
        Some(n) => Some(n as u64 + key.len() as u64),
        None => None,
    };
    found
}

fn parse(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("bad {}", text))
}

fn join(name: String, sizes: Vec<u32>) -> String {
    format!("{}-{}", name, sizes.len())
}

fn tail(text: &str) -> &str {
    match text.get(2..) {
        Some(rest) => rest,
        None => "",
    }
}

fn handle(_message: &Message) {}

fn niches(_text: Option<&str>, _flag: Option<Option<bool>>, _boxed: Option<Box<i8>>) {}

fn shared(_names: &[String], _count: Rc<(u16, &str)>) {}

fn main() {
    find("apple", Some(700));
    find("apple", None);
    let _ = parse("815");
    let _ = parse("x1");
    join("disk".to_string(), vec![11, 22, 33]);
    tail("--flag");
    handle(&Message::Quit);
    handle(&Message::Move { x: 1, y: -2 });
    handle(&Message::Write("hi".to_string()));
    handle(&Message::Pair(7, true));
    niches(Some("here"), Some(None), Some(Box::new(-3)));
    niches(None, Some(Some(false)), None);
    shared(&["a".to_string(), "bc".to_string()], Rc::new((5, "five")));
}
