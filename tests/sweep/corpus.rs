// The shapes of code that rustc makes: matches, trait objects, closures, threads and formatting.
use std::collections::BTreeMap;

enum Token {
    Number(i64),
    Plus,
    Times,
    Negate,
    Copy,
}

#[inline(never)]
fn parse(word: &str) -> Result<Token, std::num::ParseIntError> {
    Ok(match word {
        "+" => Token::Plus,
        "*" => Token::Times,
        "neg" => Token::Negate,
        "dup" => Token::Copy,
        _ => Token::Number(word.parse()?),
    })
}

#[inline(never)]
fn apply(stack: &mut Vec<i64>, token: Token) -> Option<()> {
    let value = match token {
        Token::Number(n) => n,
        Token::Plus => stack.pop()? + stack.pop()?,
        Token::Times => stack.pop()? * stack.pop()?,
        Token::Negate => -stack.pop()?,
        Token::Copy => *stack.last()?,
    };
    stack.push(value);
    Some(())
}

fn evaluate(text: &str) -> Box<dyn std::fmt::Debug + Send> {
    let mut stack = Vec::new();
    for word in text.split(' ') {
        match parse(word) {
            Ok(token) => drop(apply(&mut stack, token)),
            Err(error) => return Box::new(error),
        }
    }
    Box::new(stack)
}

fn main() {
    let mut results = BTreeMap::new();
    for text in ["2 3 + dup *", "7 neg 6 *", "1 +", "x"] {
        results.insert(text, std::thread::spawn(move || evaluate(text)).join().unwrap());
    }
    println!("{:#?} {:.3}", results, 2.0_f64.sqrt());
}
