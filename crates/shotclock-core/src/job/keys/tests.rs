//! Nested tables, maps of tables and arrays of tables, on a type that has all of them.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;
use toml::Table;

use super::{Setting, editor_schema, section, table};
use crate::job::error::KeyError;
use crate::job::{Ability, Kind, Location, Mode};
use crate::time::Period;

section! {
    struct Nested {
        /// A map of tables.
        pub services: BTreeMap<String, Service> = BTreeMap::new(),
        /// An array of tables.
        pub fallback: Vec<Attempt> = Vec::new(),
        /// A table that holds a table.
        pub review: Option<Review> = None,
    }
}

section! {
    struct Service {
        /// What to start.
        pub command: String = String::new(),
        /// How long to wait.
        #[key(above_zero, derived_from_total)]
        pub timeout: Period = Period::minutes(1),
        /// An array of tables inside a map.
        pub probes: Vec<Attempt> = Vec::new(),
    }
}

section! {
    struct Attempt {
        /// The agent.
        pub kind: Option<Kind> = None,
        /// Its model.
        #[key(needs(Ability::Model))]
        pub model: Option<String> = None,
        /// A list of words.
        pub modes: Vec<Mode> = Vec::new(),
        /// How often.
        #[key(above_zero, defaults_to("as often as the job"))]
        pub tries: u32 = 1,
    }
}

section! {
    struct Review {
        /// The reviewer.
        pub agent: Attempt,
        /// Another map.
        #[serde(default)]
        pub services: BTreeMap<String, Service>,
    }
}

fn read(written: &Table) -> Result<Nested, KeyError> {
    let known = table::normalize(written, Nested::SHAPE)?;
    let nested = table::deserialize(known.clone())?;
    table::check_support(&known, Nested::SHAPE, Kind::Script)?;
    table::check_above_zero(&known, Nested::SHAPE)?;
    Ok(nested)
}

fn set(written: &mut Table, path: &str, text: &str) {
    table::insert(written, Nested::SHAPE, path, table::parse_value(Nested::SHAPE, path, text));
}

#[test]
fn words_are_read_in_any_case_at_any_depth_and_text_is_kept() {
    let source = "[[services.Db.probes]]\nkind = ' Codex'\nmodel = 'Big'\nmodes = ['FILES']";
    let nested = read(&source.parse().unwrap()).unwrap();
    let expected =
        Attempt { kind: Some(Kind::Codex), model: Some("Big".into()), modes: vec![Mode::Files], tries: 1 };
    assert_eq!(nested.services["Db"].probes, [expected]);
}

#[test]
fn a_mistake_at_any_depth_has_its_path_and_its_line() {
    for (source, path, problem) in [
        ("[services.Db]\ncomand = 'x'", "services.Db.comand", "did you mean `services.Db.command`"),
        ("[[fallback]]\n[[fallback]]\nmodle = 'x'", "fallback.1.modle", "did you mean `fallback.1.model`"),
        ("[review]\nagent = { kinds = 'pi' }", "review.agent.kinds", "did you mean `review.agent.kind`"),
        ("[[services.db.probes]]\ntrys = 1", "services.db.probes.0.trys", "`services.db.probes.0.tries`"),
        ("[services]\ndb = 'x'", "services.db", "write `[services.db]`"),
        ("[[fallback]]\n[[fallback]]\ntries = 'x'", "fallback.1.tries", "expected u32"),
        ("[[fallback]]\nmodes = ['full', 'x']", "fallback.0.modes", "unknown variant"),
        ("[[fallback]]\ntries = 0", "fallback.0.tries", "above zero"),
        ("[review.agent]\n[review.services.db]\ntimeout = '0s'", "review.services.db.timeout", "above zero"),
        ("[[fallback]]\nmodel = 'x'", "fallback.0.model", "a `script` agent cannot honour"),
        ("[review.agent]\nkind = 'acp'\nmodel = 'x'", "review.agent.model", "a `acp` agent cannot honour"),
    ] {
        let error = read(&source.parse().unwrap()).unwrap_err();
        assert_eq!(error.path, path);
        assert!(error.cause.to_string().contains(problem), "{error:?}");

        let Location::Line { number, .. } = Location::of_key(Path::new("job.toml"), source, path) else {
            panic!("{path} has no line");
        };
        assert_eq!(number, source.lines().count(), "{path}");
    }
}

#[test]
fn an_override_reaches_any_depth_and_is_read_by_its_keys_type() {
    let mut written: Table = "[[fallback]]\nkind = 'pi'".parse().unwrap();
    set(&mut written, "fallback.0.model", "5");
    set(&mut written, "fallback.1.tries", "5");
    set(&mut written, "services.db.command", "true");
    set(&mut written, "services.db.probes.0.modes", "['none']");
    set(&mut written, "review.agent", "{ kind = 'codex' }");

    let nested = read(&written).unwrap();
    assert_eq!(nested.fallback[0].model.as_deref(), Some("5"));
    assert_eq!(nested.fallback[1].tries, 5);
    assert_eq!(nested.services["db"].command, "true");
    assert_eq!(nested.services["db"].probes[0].modes, [Mode::None]);
    assert_eq!(nested.review.unwrap().agent.kind, Some(Kind::Codex));
    assert_eq!(table::get(&written, "fallback.1.tries"), Some(&5.into()));
}

#[test]
fn an_override_that_skips_an_item_or_nests_without_end_is_refused() {
    let endless = format!("services.db.command{}", ".x".repeat(100_000));
    for (path, refused) in [("fallback.3.tries", "fallback"), (endless.as_str(), "services.db.command")] {
        let mut written = Table::new();
        set(&mut written, path, "5");
        assert_eq!(read(&written).unwrap_err().path, refused);
    }
}

#[test]
fn a_key_is_found_through_maps_and_arrays() {
    assert!(Nested::SHAPE.key("review.services.db.timeout").unwrap().follows_total);
    assert!(Nested::SHAPE.key("fallback.0.tries").unwrap().must_be_above_zero);
    assert!(Nested::SHAPE.key("fallback.first.tries").is_none());
}

#[test]
fn the_schema_describes_keys_at_any_depth() {
    let schema = editor_schema::<Nested>();
    let tries = "/properties/services/additionalProperties/properties/probes/items/properties/tries";
    let description = "How often.\n\nDefault: as often as the job.";
    assert_eq!(
        schema.pointer(tries),
        Some(&json!({ "description": description, "type": "integer", "exclusiveMinimum": 0 }))
    );
}
