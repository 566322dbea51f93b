//! Keeps the targets working between fuzzing runs.

use std::fs;
use std::path::Path;

#[test]
fn every_target_passes_its_seeds() {
    for (name, target) in turngate_fuzz::TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
        for seed in fs::read_dir(folder).unwrap() {
            let path = seed.unwrap().path();
            println!("{}", path.display());
            target(&fs::read(path).unwrap());
        }
    }
}
