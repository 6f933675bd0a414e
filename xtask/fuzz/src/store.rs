//! Journals, which a linked run may fill with anything, and the redactor.

use std::sync::LazyLock;

use shotclock_core::journal::Entry;
use shotclock_core::views::event_line::EventFormatter;
use shotclock_store::redact::{Redactor, Stream};
use shotclock_store::{History, PrivateDir, Reader, RunFolder, Tail, lines_of};

const SECRETS: [&str; 2] = ["hunter2-prod", "pa\"ss/wörd"];

/// Nothing panics a fold, and both readers find the same lines.
pub fn journal(data: &[u8]) {
    static DIR: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let folder =
        RunFolder { id: "a".into(), dir: DIR.path().into(), private: PrivateDir::at(DIR.path().into()) };
    std::fs::write(folder.journal(), data).unwrap();

    let mut history = History::new(&folder);
    let mut formatter = EventFormatter::default();
    let mut reader = Reader::open(&folder).unwrap();
    let mut lines = Vec::new();
    while let Some(line) = reader.next_line().unwrap() {
        lines.extend_from_slice(line);
        let Ok(entry) = Entry::parse(line) else { continue };
        entry.is_all_of(line);
        history.apply(&entry);
        formatter.format(&entry.event);
    }
    serde_json::to_vec(&history.fold.record(history.fold.last_time())).unwrap();
    serde_json::to_vec(&history.timeline.timeline()).unwrap();

    let mut tail = Tail::after(&folder, 3).unwrap();
    let mut found = tail.look_back(u64::MAX).unwrap();
    loop {
        let piece = tail.read_in_pieces(500).unwrap();
        if piece.is_empty() {
            break;
        }
        found.extend(piece);
    }
    assert!(found == lines);
    assert!(lines_of(data).flatten().eq(&lines));
}

/// No secret is left, wherever reads end.
pub fn redactor(data: &[u8]) {
    static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::new(&SECRETS.map(String::from)));
    let whole = Stream::default().finish(&REDACTOR, data);
    let mut stream = Stream::default();
    let mut pieces = Vec::new();
    for piece in data.chunks(crate::piece_size(data)) {
        pieces.extend_from_slice(&stream.push(&REDACTOR, piece));
    }
    pieces.extend(stream.finish(&REDACTOR, &[]));
    assert!(whole == pieces);
    let text = REDACTOR.text(&String::from_utf8_lossy(data)).into_owned();
    for left in [String::from_utf8_lossy(&whole), String::from_utf8_lossy(&pieces), text.into()] {
        assert!(SECRETS.iter().all(|secret| !left.contains(secret)));
    }
}
