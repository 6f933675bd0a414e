//! Journals, which a linked run may fill with anything, and the redactor.

use std::sync::LazyLock;

use shotclock_core::journal::Entry;
use shotclock_core::ledger::Ledger;
use shotclock_core::views::record::Fold;
use shotclock_core::views::remark::Narrator;
use shotclock_core::views::timeline::TimelineFold;
use shotclock_store::redact::{Redactor, Stream};
use shotclock_store::{Reader, RunFolder, Tail, lines_of};

const SECRETS: [&str; 2] = ["hunter2-prod", "pa\"ss/wörd"];

/// Nothing panics a fold, and both readers find the same lines.
pub fn journal(data: &[u8]) {
    static DIR: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let folder = RunFolder { id: "a".into(), dir: DIR.path().into(), private: DIR.path().into() };
    std::fs::write(folder.journal(), data).unwrap();

    let (mut fold, mut past, mut charting, mut narrator) =
        (Fold::default(), Ledger::default(), TimelineFold::default(), Narrator::default());
    let (mut reader, mut lines) = (Reader::open(&folder).unwrap(), Vec::new());
    while let Some(line) = reader.next_line().unwrap() {
        lines.extend_from_slice(line);
        let Ok(entry) = serde_json::from_slice::<Entry>(line) else { continue };
        fold.apply(&entry);
        past.apply(&entry, fold.so_far());
        charting.apply(&entry, fold.so_far());
        narrator.remark(&entry.event);
    }
    serde_json::to_vec(&(fold.record(fold.last_time()), charting.timeline())).unwrap();

    let mut tail = Tail::after(&folder, 3).unwrap();
    let mut found = tail.look_back(u64::MAX).unwrap();
    found.extend(
        std::iter::from_fn(|| tail.read_in_pieces(500).ok().filter(|piece| !piece.is_empty())).flatten(),
    );
    assert!(found == lines && lines_of(data).flatten().eq(&lines));
}

/// No secret is left, wherever reads end.
pub fn redactor(data: &[u8]) {
    static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::new(&SECRETS.map(String::from)));
    let (whole, mut stream) = (Stream::default().finish(&REDACTOR, data), Stream::default());
    let mut pieces: Vec<_> = data
        .chunks(crate::piece_size(data))
        .flat_map(|piece| stream.push(&REDACTOR, piece).into_owned())
        .collect();
    pieces.extend(stream.finish(&REDACTOR, &[]));
    assert!(whole == pieces);
    let text = REDACTOR.text(&String::from_utf8_lossy(data)).into_owned();
    for left in [String::from_utf8_lossy(&whole), String::from_utf8_lossy(&pieces), text.into()] {
        assert!(SECRETS.iter().all(|secret| !left.contains(secret)));
    }
}
