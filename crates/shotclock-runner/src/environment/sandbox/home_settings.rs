//! The copies that a sandbox's home gets of the user's settings. They name the registries that the caches were
//! filled from, without which some tools do not use them.

use std::path::{Path, PathBuf};

use shotclock_agents::Content;
use shotclock_store::text_file;
use shotclock_workspace::credentials;

use super::contents::Contents;
use super::known_tools::{HOME_SETTINGS, PNPM_HOME, place_of};
use super::url_tokens::without_url_tokens;
use crate::plan::variables::host_variable;

pub(super) fn add_home_settings(contents: &mut Contents) {
    for name in HOME_SETTINGS {
        if let Some(file) = place_of(name)
            && !contents.agent_could_redirect(&file)
            && let Ok(text) = text_file::read(&file, text_file::MAX_JOB_BYTES)
            && let Some(text) = without_credentials(name, &text)
        {
            contents.home_files.push((name.into(), Content::Text(text)));
        }
    }
}

/// Unless it is told where its store is, pnpm uses the one in the home only if it can link files from there into the
/// project. In a sandbox the two are different mounts.
pub(super) fn name_pnpm_store(contents: &mut Contents) {
    let Some(home) = host_variable("PNPM_HOME").map(PathBuf::from).or_else(|| place_of(PNPM_HOME)) else {
        return;
    };
    let store = serde_json::Value::from(home.join("store").to_string_lossy());
    // The first is for pnpm 10 and older.
    add_default(contents, ".config/pnpm/rc", "store-dir", &format!("={store}"));
    add_default(contents, ".config/pnpm/config.yaml", "storeDir", &format!(": {store}"));
}

/// Cargo notes what it uses in a database, and syncs the disk a dozen times to make a new one.
pub(super) fn keep_cargos_database_in_memory(contents: &mut Contents) {
    let in_memory = Content::Link("/dev/shm/cargo-global-cache".into());
    contents.home_files.push((".cargo/.global-cache".into(), in_memory));
}

/// In a new home, `go` starts a second process to sum up counters that nobody will read.
pub(super) fn turn_off_gos_telemetry(contents: &mut Contents) {
    contents.home_files.push((".config/go/telemetry/mode".into(), Content::Text("off".into())));
}

/// Adds the line of `key` and `rest` to the home's file `name`, unless that has the key.
fn add_default(contents: &mut Contents, name: &str, key: &str, rest: &str) {
    match contents.home_files.iter_mut().find(|(path, _)| path == Path::new(name)) {
        Some((_, Content::Text(text))) if !text.contains(key) => *text += &format!("\n{key}{rest}\n"),
        Some(_) => {}
        None => contents.home_files.push((name.into(), Content::Text(format!("{key}{rest}\n")))),
    }
}

/// `None` if a credential may be left.
fn without_credentials(name: &str, text: &str) -> Option<String> {
    let text = match name {
        ".m2/settings.xml" => maven_settings(text)?,
        ".gradle/gradle.properties" => gradle_properties(text),
        ".bundle/config" => bundler_settings(text),
        _ => text.to_owned(),
    };
    Some(without_url_tokens(&credentials::strip_for_lending(&text)?))
}

/// Leaves out the elements that are meant for credentials, or that can have one under any name.
fn maven_settings(text: &str) -> Option<String> {
    let mut text = without_spans(text, "<!--", "-->")?.replace("<servers/>", "");
    for element in ["servers", "proxies", "properties"] {
        text = without_spans(&text, &format!("<{element}>"), &format!("</{element}>"))?;
    }
    (!text.contains("<server")).then_some(text)
}

/// `None` if a span has no end.
fn without_spans(mut text: &str, start: &str, end: &str) -> Option<String> {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once(start) {
        kept += before;
        text = rest.split_once(end)?.1;
    }
    Some(kept + text)
}

/// A build names its own properties, credentials among them, so only the tools' own and the URLs of registries are kept.
fn gradle_properties(text: &str) -> String {
    let mut kept = String::new();
    for line in text.replace("\\\r\n", "").replace("\\\n", "").lines() {
        let key = line.trim_start().split(['=', ':', ' ']).next().unwrap_or_default().to_ascii_lowercase();
        let has_any = |words: &[&str]| words.iter().any(|word| key.contains(word));
        let is_the_tools =
            ["org.gradle.", "kotlin.", "android."].iter().any(|prefix| key.starts_with(prefix))
                && !key.starts_with("org.gradle.project.");
        let is_a_registry =
            key.ends_with("url") && has_any(&["repo", "registry", "maven", "nexus", "artifactory"]);
        if is_the_tools || is_a_registry {
            kept += line;
            kept.push('\n');
        }
    }
    kept
}

/// Bundler keeps a login under its host's name, so only the settings that say what is installed, and where, are kept.
fn bundler_settings(text: &str) -> String {
    #[rustfmt::skip]
    const KEPT: [&str; 14] = [
        "PATH:", "PATH__SYSTEM:", "BIN:", "WITH:", "WITHOUT:", "ONLY:", "DEPLOYMENT:", "FROZEN:", "JOBS:", "CACHE_PATH:",
        "GLOBAL_GEM_CACHE:", "FORCE_RUBY_PLATFORM:", "BUILD__", "MIRROR__",
    ];
    let is_kept = |line: &&str| {
        line.strip_prefix("BUNDLE_").is_some_and(|rest| KEPT.iter().any(|start| rest.starts_with(start)))
            // `BUNDLE_BUILD__EXAMPLE__COM` is the login for a host named `build`.
            && (!line.starts_with("BUNDLE_BUILD__") || line.contains(": \"-"))
            && (!line.starts_with("BUNDLE_MIRROR__") || line.contains(": \"http"))
    };
    ["---"].into_iter().chain(text.lines().filter(is_kept)).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maven_keeps_its_mirrors_and_no_login() {
        let lend = |text: &str| without_credentials(".m2/settings.xml", text);
        let settings = "<settings><!-- a password --><servers><server><value>abc</value></server></servers>\n\
                        <mirror><url>https://me:abc@host/</url></mirror>\n\
                        <profile><properties><sonar.login>abc</sonar.login></properties></profile></settings>\n";
        let kept = "<settings>\n<mirror><url>https://host/</url></mirror>\n<profile></profile></settings>\n";
        assert_eq!(lend(settings).unwrap(), kept);
        assert_eq!(lend("<servers><server><value>abc</value>"), None);
        assert_eq!(lend("<servers ><server><value>abc</value></server></servers >"), None);
    }

    #[test]
    fn gradle_keeps_its_own_properties_and_its_registries() {
        let properties = "org.gradle.caching=true\ngpr.key=abc\nnexusUrl=https://me:abc@host/\nhookUrl=https://host/abc\n\
                          org.gradle.project.pw=abc\nsigning=\\\n  kotlin.abc\n";
        let kept = without_credentials(".gradle/gradle.properties", properties);
        assert_eq!(kept.unwrap(), "org.gradle.caching=true\nnexusUrl=https://host/\n");
    }

    #[test]
    fn bundler_keeps_its_own_settings_and_none_for_a_host() {
        let kept = "---\nBUNDLE_PATH: \"vendor\"\nBUNDLE_BUILD__PG: \"--with-pg\"\nBUNDLE_MIRROR__ALL: \"https://host/\"\n";
        let logins = ["NEXUS", "GEMS__EXAMPLE__COM", "BUILD__EXAMPLE__COM", "MIRROR__EXAMPLE__COM"]
            .map(|host| format!("BUNDLE_{host}: \"abc\"\n"));
        assert_eq!(
            without_credentials(".bundle/config", &(kept.to_owned() + &logins.concat())).unwrap(),
            kept
        );
    }
}
