//! One table, saved in every way that gives the same rows, and the mistakes that must be named.

use super::*;

fn read(text: &str) -> Result<Vec<Vec<String>>, RowsError> {
    let rows = Rows::parse(text, &|column| ["repo", "task"].contains(&column))?;
    let values = |row| (0..rows.columns.len()).map(|column| rows.value(row, column).to_owned()).collect();
    Ok([rows.columns.clone()].into_iter().chain((0..rows.len()).map(values)).collect())
}

#[test]
fn every_ordinary_way_of_saving_gives_the_same_rows() {
    for text in [
        "repo,task\napi,\"fix a, b\"\nweb,007\n",
        "Repo, TASK \napi,\"fix a, b\"\n web ,007",
        "repo;task\napi;fix a, b\nweb;007\n",
        "sep=;\nrepo;task\napi;fix a, b\nweb;007\n",
        "repo\ttask\napi\tfix a, b\nweb\t007\n",
        "\"repo\",\"task\"\n\"api\",\"fix a, b\"\n\"web\",\"007\"\n",
        "\n,,\nrepo,task,\n\napi,\"fix a, b\",\n,,\nweb,007,\n,,\n",
        ",repo,task\n,api,\"fix a, b\"\n,web,007\n",
        "Migration, spring\nrepo,task\napi,\"fix a, b\"\nweb,007\n",
        "| repo | task |\n|---|:---:|\n| api | fix a, b |\n| web | 007 |\n",
        "Name,Prompt\nrepo,task\napi,\"fix a, b\"\nweb,007\n",
        "Table 1;\n;\nrepo;task\napi;fix a, b\nweb;007\n",
        "{\"repo\": \"api\", \"task\": \"fix a, b\"}\n\n{\"Task\": \"007\", \"repo\": \"web\"}\n",
        "[\n {\"repo\": \"api\",\n  \"task\": \"fix a, b\"},\n {\"repo\": \"web\", \"task\": \"007\"}\n]",
    ] {
        assert_eq!(read(text).unwrap(), [["repo", "task"], ["api", "fix a, b"], ["web", "007"]], "{text}");
    }
}

#[test]
fn a_value_is_kept_as_it_was_written() {
    assert_eq!(read("repo,имя,год\nname,workspace,prompt\n").unwrap()[1], ["name", "workspace", "prompt"]);
    assert_eq!(read("task\n\"two\nlines, \"\"quoted\"\"\"\n").unwrap()[1], ["two\nlines, \"quoted\""]);
    assert_eq!(read("task\na 5\" disk; or | more\n").unwrap()[1], ["a 5\" disk; or | more"]);
    let json = r#"{"task": 1.10, "repo": 12345678901234567890123, "checkout": {"url": "u"}, "no": null}"#;
    assert_eq!(
        read(json).unwrap(),
        [["task", "repo", "checkout.url", "no"], ["1.10", "12345678901234567890123", "u", ""]]
    );
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, line, cause) in [
        ("repo,task\napi,fix a, b\n", 2, "cell 3 has no column"),
        ("repo,task\napi,x\n\nweb\n", 4, "1 of the header's 2 cells"),
        ("repo,task\napi,\"open\nweb,x\n", 2, "quote is not closed"),
        ("repo,task\napi,\"a\nb\"\nweb,\"x\" y\n", 4, "quote is not closed"),
        ("repo,task\napi,x\nrepo,task\nweb,y\n", 3, "repeats the header"),
        ("repo,task\napi,x\n\u{feff}task,repo\ny,web\n", 3, "repeats the header"),
        ("Name,Spring\nprompt,owner\nfix,bo\n", 2, "which is the header"),
        ("{\"name\": \"a\", \"rows\": [{\"repo\": \"b\"}]}", 1, "save only that"),
        ("repo,Repo\na,b\n", 1, "would share a name"),
        ("https://example.com/a.git\nhttps://example.com/b.git\n", 1, "not a column's name"),
        ("repo\na\0b\n", 2, "NUL"),
        ("{\"repo\": \"a\"}\n{\"repo\": }\n", 2, "not JSON"),
        ("{\"repo\": \"a\"}\n\"b\"\n", 2, "a row is an object"),
        ("{\"repo\": \"a\", \"Repo\": \"b\"}\n", 1, "there twice"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("line {line}: ")) && message.contains(cause),
            "{text}: {message}"
        );
    }
    for text in ["", "\n\n", "repo,task\n,\n", "[]"] {
        assert_eq!(read(text), Err(RowsError::Empty), "{text}");
    }
    assert_eq!(read(&format!("repo\n{}", "a\n".repeat(MAX_RUNS + 1))), Err(RowsError::TooMany));
}
