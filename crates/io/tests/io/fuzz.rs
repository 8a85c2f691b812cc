//! Seeded mutations of the text that our own parsers read: any outcome is allowed but a panic, a hang or a NaN.
//!
//! Each test tries 300. With `CELLMOSAIC_FUZZ_SECONDS`, it goes on for that long, with that number as its seed.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use cellmosaic_core::Run;
use cellmosaic_core::rand::RngExt;
use cellmosaic_io::*;

use crate::Scratch;

/// Separated by bars.
const TOKENS: &str = "\n|\r|\t|,|;| |\"|#|%|-|.|0|1|2|-1|1e400|NaN|NA|4294967295|4294967296|18446744073709551615|\
    9223372036854775808|é|\u{feff}|\0|x|y|X|gene|barcode|cell_ID|fov|Total|TargetName|NegProbe|mm10_|array|symmetric|\
    pattern|[]|{}|null|true|[0]|[1,1,1]|\"/\"|\"F\"|\"<U3\"|\"|S2\"|\"<f2\"|\">i8\"|\"string\"|\"bool\"|\"crc32c\"|\"blosc\"|\"zstd\"";

fn mutate(bytes: &mut Vec<u8>, random: &mut impl RngExt) {
    let tokens = Vec::from_iter(TOKENS.split('|'));
    let start = random.random_range(0..=bytes.len());
    let end = (start + random.random_range(0..12)).min(bytes.len());
    let token = tokens[random.random_range(0..tokens.len())].bytes();
    // Replacing a whole word or number keeps the syntax, and so reaches the code behind the parser.
    let is_edge = |byte: &u8| !byte.is_ascii_alphanumeric();
    let word = bytes[..start].iter().rposition(is_edge).map_or(0, |edge| edge + 1)
        ..bytes[start..].iter().position(is_edge).map_or(bytes.len(), |edge| start + edge);
    let (range, new): (_, Vec<u8>) = match random.random_range(0..8) {
        0 => (start..end, Vec::new()),
        1 => (start..start, bytes[start..end].repeat(random.random_range(1..4))),
        2 => (start..(start + 1).min(bytes.len()), vec![random.random()]),
        3 => (start..start, token.collect()),
        4 => (word, random.random_range(0..9).to_string().into()),
        _ => (word, token.collect()),
    };
    bytes.splice(range, new);
}

fn check<T>(result: Result<T>) -> Option<T> {
    result.map_err(|error| assert_eq!(error.to_string().lines().count(), 1, "{error}")).ok()
}

fn read_counts(path: &Path) -> bool {
    let spots = check(read_spots(path));
    assert!(spots.iter().all(|spots| spots.counts().row_totals().sum().is_finite()));
    spots.is_some()
}

/// Changes one of `files` at a time. `read` says whether its input was accepted.
fn fuzz(files: &[PathBuf], read: impl Fn(&Path) -> bool) {
    let seconds: u64 = std::env::var("CELLMOSAIC_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (start, mut trials, mut accepted) = (Instant::now(), 0, 0);
    assert!(files.iter().all(|file| read(file)));
    while trials < 300 || start.elapsed().as_secs() < seconds {
        let mut random = Run::seeded(seconds).stream("fuzz", trials);
        let file = &files[random.random_range(0..files.len())];
        let (whole, began) = (fs::read(file).unwrap(), Instant::now());
        let mut bytes = whole.clone();
        (0..=trials % 4).for_each(|_| mutate(&mut bytes, &mut random));
        fs::write(file, &bytes).unwrap();
        let outcome = catch_unwind(AssertUnwindSafe(|| read(file))).ok().filter(|_| began.elapsed().as_secs() < 60);
        let shown = || format!("trial {trials}, {file:?}: {:?}", String::from_utf8_lossy(&bytes));
        accepted += u64::from(outcome.unwrap_or_else(|| panic!("{}", shown())));
        fs::write(file, whole).unwrap();
        trials += 1;
    }
    println!("{trials} trials, {accepted} accepted");
    assert!(0 < accepted && accepted < trials);
}

#[test]
fn tables() {
    let scratch = Scratch::new();
    let texts = [
        "gene,s1,s2,s3\nCD3E,30,0.5,0\nMS4A1,1200,41,2\nLYZ,0,7,125\n",
        "Title\n\n\"\";\"T\";\"B\"\r\n\"mm10_a\";1,5;0\r\n\"mm10_b\";0;2\r\n",
        "X,barcode,x,y,batch,CD3E\n1,a,1,2,p,5\n2,b,3,4,p,6\n3,c,1,2,p,0\n4,d,3,5,p,1\n5,e,1,2,q,5\n6,f,3,4,q,6\n7,g,1,2,q,0\n8,h,3,5,q,1\n",
        "fov\tcell_ID\tCD3E\tNegPrb1\n1\t0\t4\t1\n1\t1\t5\t0\n2\t1\t6\t2\n",
        "TargetName\tProbePool\t1x2\t2x2\nA2M\t1\t4\t0\nA2M\t1\t16\t4\nNegProbe\t1\t1\t3\n",
        "a b\nCD3E 1 2\nLYZ 3 4\n",
    ];
    let files =
        Vec::from_iter(texts.iter().enumerate().map(|(at, text)| scratch.file(&format!("{at}/table.txt"), text)));
    fuzz(&files, |file| {
        check(read_signatures(file));
        check(read_positions(file));
        check(read_gene_list(file));
        check(read_samples(file));
        check(read_measurements(file, &OpenOptions::default()));
        read_counts(file)
    });
}

#[test]
fn matrix_market() {
    let scratch = Scratch::new();
    let mut files = vec![scratch.mtx("a/"), scratch.path("a/barcodes.tsv"), scratch.path("a/features.tsv")];
    scratch.mtx("b/");
    files
        .push(scratch.file("b/matrix.mtx", "%%MatrixMarket matrix array real symmetric\n%\n3 3\n1\n0\n2\n3.5\n0\n4\n"));
    files.push(scratch.file("b/features.tsv", "\"x\"\n\"1\" \"a\"\n\"2\" \"b\"\n\"3\" \"c\"\n"));
    files.push(scratch.file("b/barcodes.tsv", "barcode,sample\na,1\nb,1\nc,2\n"));
    fuzz(&files, |file| read_counts(file.parent().unwrap()));
}

#[cfg(all(feature = "zarr", feature = "parquet", feature = "xlsx"))]
#[test]
fn zarr_metadata() {
    let scratch = Scratch::new();
    crate::containers::write_zarr(&scratch, 3);
    scratch.file("obsm/.zgroup", "{}");
    scratch.file("obsm/spatial/0/0", [1, 2, 3, 4]);
    scratch.file("obs/kind/0", "abcdef");
    let points = r#"{"shape":[3,2],"chunks":[2,2],"dtype":"<i1","order":"F","fill_value":7,"dimension_separator":"/"}"#;
    let columns =
        r#"{"_index":"_index","column-order":["kind"],"encoding-type":"dataframe","encoding-version":"0.2.0"}"#;
    let files = [
        scratch.path("X/zarr.json"),
        scratch.path("obs/_index/.zarray"),
        scratch.file("obsm/spatial/.zarray", points),
        scratch.file("obs/kind/.zarray", r#"{"shape":[3],"chunks":[3],"dtype":"|S2","compressor":null}"#),
        scratch.file("obs/.zattrs", columns),
    ];
    fuzz(&files, |_| read_counts(&scratch.path("")));
}
