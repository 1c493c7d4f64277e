// A panic that is caught, and Rust's strings.
mod work {
    #[inline(never)]
    pub fn risky(n: i64) -> i64 {
        if n % 2 == 1 {
            panic!("odd");
        }
        n + 10
    }

    #[inline(never)]
    pub fn greet(name: &str, owned: &String, times: u32) -> usize {
        println!("{} {} {}", name, owned, times);
        name.len() + owned.len()
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let count = std::env::args().count();
    let mut sum = 0;
    for n in 0..count as i64 + 3 {
        sum += std::panic::catch_unwind(|| work::risky(n)).unwrap_or(-1);
    }
    let owned = "owned".repeat(count + 1);
    sum += work::greet(&owned[1..count + 3], &owned, count as u32) as i64;
    println!("result {}", sum);
}
