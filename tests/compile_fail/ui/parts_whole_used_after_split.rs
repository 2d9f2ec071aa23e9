fn misuse(arena: amdf::Buffer) -> amdf::Result<u8> {
    let (_weights, _cache) = arena.split_at(256)?;
    Ok(arena.view(..)?[0])
}

fn main() {}
