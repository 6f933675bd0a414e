//! The sandbox's home, and what is lent from the user's.

use shotclock_testkit::Scratch;

use crate::{DIRECT, command, run, script, start_as_root_after};

fn with_stores(scratch: Scratch) -> Scratch {
    scratch
        .file("home/.m2/repository/library.jar", "library\n")
        .file("home/.m2/settings-security.xml", "made-up-secret\n")
        .file("home/.cache/go-build/object", "object\n")
        .file("home/.cache/browser/cookies", "made-up-secret\n")
        .file("home/.yarnrc.yml", "nodeLinker: pnp\nnpmAuthToken: made-up-secret\n")
}

#[test]
fn the_home_is_at_its_own_path_with_the_stores_and_nothing_else_of_the_users() {
    let look =
        "echo $HOME; cat ~/.m2/repository/* ~/.cache/go-build/* ~/.yarnrc.yml; ! grep -r made-up-secret ~";
    for workspace in ["", DIRECT] {
        let scratch = with_stores(command(&format!("{workspace}\nvalidate.command = '{look}'"), look));
        let ran = scratch.run().ended("succeeded");
        let expected = format!("{}\nlibrary\nobject\nnodeLinker: pnp\n", scratch.path("home").display());
        assert_eq!(ran.text("summary"), expected);
        assert_eq!(ran.check_output(), expected);
    }
}

#[test]
fn writes_to_the_home_last_for_the_agent_and_reach_neither_the_host_nor_the_check() {
    let agent = "if [ $SHOTCLOCK_ITERATION = 1 ]; then cd; echo new > .m2/repository/library.jar; rm .cache/go-build/object; \
                 echo note > note; else cat ~/.m2/repository/* ~/note; ls ~/.cache/go-build; fi";
    let check = "cat ~/.m2/repository/* ~/.cache/go-build/*; test ! -e ~/note -a $SHOTCLOCK_ITERATION = 2";
    let scratch = with_stores(command(&format!("validate.command = '{check}'"), agent));
    let before = scratch.fingerprint("home");
    let ran = scratch.run().ended("succeeded");
    assert_eq!(ran.text("summary"), "new\nnote\n");
    assert_eq!(ran.check_output(), "library\nobject\n");
    assert_eq!(scratch.fingerprint("home"), before);
    assert!(!scratch.has(&format!("state/private/{}/user", ran.text("run"))));
}

#[test]
fn a_store_that_a_variable_has_moved_is_lent_where_it_is() {
    let scratch = command("", "cat $GOCACHE/object; touch $GOCACHE/new").file("elsewhere/object", "object");
    let moved = scratch.path("elsewhere");
    let scratch = scratch.env("GOCACHE", moved);
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "object");
    assert!(!scratch.has("elsewhere/new"));
}

#[test]
fn a_workspace_in_the_home_shows_none_of_its_neighbours() {
    let scratch = command("", "touch made; ls ~/code")
        .file("home/code/project/file", "")
        .file("home/code/other/file", "");
    let ran = scratch.shotclock(&["run", "job.toml", "-C", "home/code/project", "--json"]).ended("succeeded");
    assert_eq!(ran.text("summary"), "project\n");
    assert!(scratch.has("home/code/project/made"));
}

#[test]
fn a_link_that_an_earlier_process_left_in_the_home_moves_no_store() {
    let agent = "if [ $SHOTCLOCK_ITERATION = 1 ]; then mv ~/.m2 ~/old; ln -s $PWD ~/.m2; else ls; cat ~/.m2/repository/*; fi";
    let scratch = with_stores(command("validate.command = 'test $SHOTCLOCK_ITERATION = 2'", agent));
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "library\n");
}

#[test]
fn a_file_of_the_home_that_is_not_lent_gets_a_hint() {
    let scratch = script("", &[&run("cat ~/.config/tool/rules")]).file("home/.config/tool/rules", "");
    let ran = scratch.run().ended("succeeded");
    let allow = format!("sandbox.read = [{:?}]", scratch.path("home/.config/tool/rules"));
    assert_eq!(ran.record["refused"][0]["allow"], allow, "{ran:?}");
}

#[test]
fn temporary_folders_are_on_the_disk_and_go_with_the_runner() {
    let agent = "stat -f -c %i /tmp /var/tmp ~ $SHOTCLOCK_OUTPUT_DIR | uniq | wc -l; df --output=size -BG /dev/shm | tail -n 1; \
                 touch /tmp/left; exit 1";
    let scratch = command("", agent);
    let ran = scratch.run().ended("agent_error/failed");
    assert_eq!(ran.text("summary").split_whitespace().collect::<Vec<_>>(), ["1", "1G"]);
    assert_eq!(scratch.sh("find state -name left"), "");
}

#[test]
fn a_store_takes_writes_also_where_the_state_folder_cannot_hold_a_layer() {
    let scratch =
        with_stores(command("", "echo new >> ~/.m2/repository/library.jar; cat ~/.m2/repository/*"));
    let overlay = "mkdir -p state lower upper scratch && mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=scratch state";
    let ran = start_as_root_after(&scratch, overlay).output();
    assert_eq!(ran.record["summary"], "library\nnew\n", "{ran:?}");
    assert_eq!(scratch.read("home/.m2/repository/library.jar"), "library\n");
}

#[test]
fn credentials_and_profiles_inside_a_store_stay_out() {
    let look =
        "cd; cat .cache/ms-playwright/*/* .gem/*/* .pyenv/versions/*/pip.conf; ! grep -r made-up-secret .";
    let scratch = command("", look)
        .file("home/.cache/ms-playwright/chromium-1/chrome", "browser\n")
        .file("home/.cache/ms-playwright/mcp-chrome-profile/Cookies", "made-up-secret\n")
        .file("home/.gem/ruby/gem", "gem\n")
        .file("home/.gem/credentials", "made-up-secret\n")
        .file("home/.rbenv/vars", "made-up-secret\n")
        .file("home/.pyenv/versions/3/pip.conf", "index-url = https://me:made-up-secret@host/\n");
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "browser\ngem\nindex-url = https://host/\n");
}

#[test]
fn a_token_in_the_place_of_a_user_and_the_login_of_a_proxy_stay_out() {
    let scratch = command("", "cd; cat .gemrc .pyenv/versions/*/pip.conf")
        .file("home/.gemrc", ":sources:\n- https://madeUpWord@host/me/\n")
        .file("home/.pyenv/versions/3/pip.conf", "proxy = me:made-up@proxy:3128\n");
    let lent = ":sources:\n- https://host/me/\nproxy = proxy:3128\n";
    assert_eq!(scratch.run().ended("succeeded").text("summary"), lent);
}

#[test]
fn stores_and_settings_are_found_in_the_base_folders_that_the_user_has_moved() {
    let look = "set -e; cd $XDG_CACHE_HOME; ls; touch new yarn/new; cat yarn/package ~/.config/go/env";
    let scratch = command("", look)
        .file("caches/yarn/package", "package\n")
        .file("caches/browser/cookies", "")
        .file("settings/go/env", "GOFLAGS=-v\n");
    let (caches, settings) = (scratch.path("caches"), scratch.path("settings"));
    let scratch = scratch.env("XDG_CACHE_HOME", caches).env("XDG_CONFIG_HOME", settings);
    let before = scratch.fingerprint("caches");
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "yarn\npackage\nGOFLAGS=-v\n");
    assert_eq!(scratch.fingerprint("caches"), before);
}

#[test]
fn a_store_below_a_link_is_lent_and_the_links_place_takes_writes() {
    let scratch = with_stores(command(
        "",
        "touch ~/.cache/new; cat ~/.m2/repository/* ~/.m2/settings.xml ~/.cache/go-build/*",
    ));
    scratch.sh("mkdir disk; echo '<settings/>' > home/.m2/settings.xml; mv home/.m2 home/.cache disk; ln -s ../disk/.m2 ../disk/.cache home");
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "library\n<settings/>\nobject\n");
}

#[test]
fn a_variable_does_not_lend_the_folder_that_all_programs_share() {
    let scratch = with_stores(command("", "! cat ~/.cache/browser/cookies"));
    let cache = scratch.path("home/.cache");
    scratch.env("UV_CACHE_DIR", cache).run().ended("succeeded");
}

#[test]
fn the_copy_of_a_setting_takes_writes_though_the_workspace_is_in_the_home() {
    let scratch = command("", "echo audit=false >> ~/.npmrc")
        .file("home/.npmrc", "fund=false\n")
        .folder("home/project");
    scratch.shotclock(&["run", "job.toml", "-C", "home/project", "--json"]).ended("succeeded");
}

#[test]
fn what_an_installer_has_noted_of_a_tool_is_lent_without_the_logins() {
    let pipx = "home/.local/share/pipx/venvs/tool";
    let note =
        "{\n\"package_or_url\": \"tiktoken==1\",\n\"pip_args\": [\"https://me:made-up-secret@host/\"]\n}\n";
    let receipt = "requirements = [{ name = \"tool\", url = \"https://me:made-up-secret@host/tool.whl\" }]\n";
    for mode in ["full", "files"] {
        let look = "tool; cd ${PWD%/work}/home/.local/share; cat pipx/venvs/*/*.json uv/tools/*/*.toml 2>/dev/null; true";
        let scratch = command(&format!("sandbox.mode = '{mode}'"), look)
            .file(&format!("{pipx}/pipx_metadata.json"), note)
            .file(&format!("{pipx}/pyvenv.cfg"), "")
            .program(&format!("{pipx}/bin/tool"), "echo works")
            .file("home/.local/share/uv/tools/tool/uv-receipt.toml", receipt);
        scratch.sh(&format!("mkdir home/.local/bin; ln -s $PWD/{pipx}/bin/tool home/.local/bin"));
        let path = format!("{}:/usr/bin:/bin", scratch.path("home/.local/bin").display());
        let lent = if mode == "full" {
            [note, receipt].concat().replace("me:made-up-secret@", "")
        } else {
            "".into()
        };
        assert_eq!(
            scratch.env("PATH", path).run().ended("succeeded").text("summary"),
            format!("works\n{lent}")
        );
    }
}

#[test]
fn a_token_in_a_registrys_path_stays_out() {
    let url = "https://host/aB3dE9fGh2JkLm5N/own/\n";
    let scratch = command("", "cat ~/.npmrc ~/.cargo/config.toml")
        .file("home/.npmrc", url)
        .file("home/.cargo/config.toml", url);
    assert_eq!(scratch.run().ended("succeeded").text("summary"), "https://host/redacted/own/\n".repeat(2));
}

#[test]
fn settings_that_cannot_be_read_as_text_stay_out() {
    let scratch = command("", "! grep -ras made-up-secret ~")
        .file("home/.pyenv/versions/3/pip.conf", b"# caf\xe9\nindex-url = https://me:made-up-secret@host/\n");
    scratch.run().ended("succeeded");
}

#[test]
fn a_resumed_agent_has_the_home_as_it_left_it() {
    let first = format!("{}, {{ fail = {{ message = 'no' }} }}", run("rm ~/.gitconfig; echo own > ~/.npmrc"));
    let scratch = script("", &[&first, &run("cat ~/.npmrc")]).file("home/.npmrc", "fund=false\n");
    scratch.run().ended("agent_error/failed");
    assert_eq!(scratch.resume(&[]).ended("succeeded").tool_outputs().last().unwrap(), "own");
}

#[test]
fn a_link_into_the_home_of_setup_holds_for_the_agent_and_its_check() {
    let settings = "sandbox.mode = 'files'\nsetup.command = 'echo interpreter > ~/python; ln -s ~/python python'\n\
                    validate.command = 'cat python ~/python'\nvalidate.max_iterations = 1";
    let agent =
        "cat python ~/python; for file in python ~/python; do echo forged | tee $file; done > /dev/null 2>&1";
    let ran = command(settings, agent).run().ended("succeeded");
    assert_eq!(ran.text("summary"), "interpreter\ninterpreter\n");
    assert_eq!(ran.check_output(), "interpreter\ninterpreter\n");
}
