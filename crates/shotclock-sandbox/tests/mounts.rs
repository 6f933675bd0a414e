//! Other files at a path: binds and overlays, in real sandboxes.
//!
//! Root runs every test three times: as itself, without the capability to map owners, and as `nobody`.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, UnshareFlags, remove_capability_from_bounding_set};
use shotclock_sandbox::{
    Access, Confinement, Keeper, Layout, Mount, Overlay, Program, Report, SandboxKind, Streams, probe,
};
use shotclock_testkit::kernel_has_files_mode;
use tempfile::TempDir;
use walkdir::WalkDir;

const NOBODY: u32 = 65534;
const SOMEONE: u32 = 4321;
/// Set in a test process that root has started with fewer rights.
const ROLE: &str = "MOUNTS_TEST_ROLE";

macro_rules! named {
    ($($test:ident,)*) => { [$((stringify!($test), $test as fn())),*] };
}

fn main() {
    shotclock_sandbox::become_keeper_if_asked();
    let is_full_root = geteuid().is_root() && std::env::var_os(ROLE).is_none();
    let mut tests = Vec::from(named![
        a_bind_shows_other_files,
        a_bind_can_be_where_the_host_has_a_link_in_a_hidden_folder,
        a_mount_can_be_swapped_in_a_settled_layout,
        grants_below_a_mount_do_not_show_the_host,
        a_hidden_path_that_a_mount_lacks_is_not_made,
        a_mount_is_refused_without_namespaces,
        changes_to_an_overlay_reach_only_its_upper_layer,
        the_layers_are_out_of_reach,
        a_folder_that_is_masked_below_can_be_renamed,
        a_whiteout_that_is_added_later_hides_a_new_live_file,
        a_live_folder_is_moved_by_copying,
        a_removed_layer_is_named,
        a_probe_leaves_nothing_behind,
        a_probe_refuses_a_base_inside_the_live_layer,
    ]);
    if is_full_root {
        tests.extend(named![
            root_can_change_the_live_files_of_another_user,
            live_files_of_a_third_user_can_only_be_read,
        ]);
    } else if geteuid().is_root() {
        tests.extend(named![root_that_cannot_map_owners_is_refused_the_files_of_another_user,]);
    }
    // This one comes last, since it moves the process into other namespaces.
    tests.extend(named![a_probe_refuses_file_systems_that_cannot_serve,]);

    if is_full_root {
        run_again("nobody", |command| command.uid(NOBODY).gid(NOBODY));
        // The bounding set is the thread's own.
        let without_mapping = std::thread::spawn(|| {
            remove_capability_from_bounding_set(CapabilitySet::SYS_ADMIN).unwrap();
            run_again("root that cannot map owners", |command| command);
        });
        without_mapping.join().unwrap();
    }
    let role = std::env::var(ROLE).unwrap_or_else(|_| "the caller".into());
    let filters: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, test) in tests {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            println!("test {name} as {role}");
            test();
        }
    }
}

fn run_again(role: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) {
    let mut command = Command::new("/proc/self/exe");
    command.args(std::env::args_os().skip(1)).env(ROLE, role).env_remove("TMPDIR").current_dir("/");
    assert!(adjust(&mut command).status().unwrap().success(), "failed as {role}");
}

/// A user's folder, and the layers to put over it. Their names hold what the kernel could take for syntax.
struct Folders {
    top: PathBuf,
    live: PathBuf,
    base: PathBuf,
    upper: PathBuf,
    mask: PathBuf,
    _dir: TempDir,
}

impl Folders {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let live = top.join("my, own: project");
        let base = top.join("state:a,b c");
        let folders =
            Self { upper: base.join("up,per"), mask: base.join("ma:sk"), top, live, base, _dir: dir };
        for folder in [&folders.upper, &folders.mask, &folders.base.join("wo rk")] {
            fs::create_dir_all(folder).unwrap();
        }
        write(&folders.live.join("src/main.c"), "live\n");
        write(&folders.live.join("deps/a/lib.js"), "lent\n");
        write(&folders.live.join("deps/b/lib.js"), "lent\n");
        write(&folders.upper.join("src/main.c"), "copy\n");
        whiteout(&folders.mask.join("src"));
        folders
    }

    fn overlay(&self) -> Overlay {
        Overlay {
            base: self.base.clone(),
            upper: "up,per".into(),
            work: "wo rk".into(),
            lowers: vec!["ma:sk".into()],
            live: Some(self.live.clone()),
        }
    }

    /// The system's files, and the overlay at the live folder's path. It is not settled.
    fn layout(&self) -> Layout {
        self.layout_with(Mount::Overlay(self.overlay()))
    }

    fn layout_with(&self, mount: Mount) -> Layout {
        let mut layout = Layout::default();
        for folder in ["/bin", "/etc", "/lib", "/lib64", "/usr"] {
            layout.grant(Path::new(folder), Access::System);
        }
        layout.mount(&self.live, mount);
        layout
    }

    fn start(&self, confinement: Confinement, text: &str) -> Shell {
        let (stdin, input) = io::pipe().unwrap();
        let (output, stdout) = io::pipe().unwrap();
        let stderr = stdout.try_clone().unwrap().into();
        let streams = Streams { stdin: stdin.into(), stdout: stdout.into(), stderr, listener_channel: None };
        let program = Program {
            argv: vec!["sh".into(), "-ec".into(), text.into()],
            env: vec![("PATH".into(), "/usr/bin:/bin".into())],
            dir: self.live.clone(),
            confinement: Some(confinement),
        };
        Shell {
            keeper: Keeper::spawn(&program, streams, None).unwrap(),
            input,
            output: BufReader::new(output),
        }
    }

    /// Runs shell text at the live folder's path, and returns what it printed.
    #[track_caller]
    fn run(&self, layout: Layout, text: &str) -> String {
        self.start(full(layout), text).succeeds()
    }
}

impl Drop for Folders {
    /// The kernel leaves folders with mode 000.
    fn drop(&mut self) {
        for folder in ["work", "work/incompat", "work/incompat/volatile"] {
            _ = fs::set_permissions(self.base.join("wo rk").join(folder), Permissions::from_mode(0o700));
        }
    }
}

struct Shell {
    keeper: Keeper,
    input: io::PipeWriter,
    output: BufReader<io::PipeReader>,
}

impl Shell {
    /// The last report before `Gone`.
    fn ending(&mut self) -> Report {
        let mut last = None;
        for report in serde_json::Deserializer::from_reader(self.keeper.reports().unwrap()).into_iter() {
            match report.unwrap() {
                Report::Gone => break,
                report => last = Some(report),
            }
        }
        self.keeper.reap();
        last.unwrap()
    }

    #[track_caller]
    fn succeeds(mut self) -> String {
        let ending = self.ending();
        let mut printed = String::new();
        self.output.read_to_string(&mut printed).unwrap();
        assert_eq!(ending, Report::Exited { status: 0 }, "{printed}");
        printed
    }
}

fn full(mut layout: Layout) -> Confinement {
    layout.settle();
    Confinement { kind: SandboxKind::Full, layout, ports: Vec::new() }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn whiteout(path: &Path) {
    rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0).unwrap();
}

/// A line for each thing below `folder`.
fn listing(folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry.unwrap();
        let name = entry.path().strip_prefix(folder).unwrap().display();
        if entry.file_type().is_dir() {
            lines.push(format!("{name}/"));
        } else if entry.file_type().is_char_device() {
            lines.push(format!("{name} is a whiteout"));
        } else {
            lines.push(format!("{name}: {}", fs::read_to_string(entry.path()).unwrap().trim_end()));
        }
    }
    lines
}

fn give_away(folder: &Path) {
    for entry in WalkDir::new(folder) {
        lchown(entry.unwrap().path(), Some(SOMEONE), Some(SOMEONE)).unwrap();
    }
}

#[track_caller]
fn assert_is_the_callers(folder: &Path) {
    for entry in WalkDir::new(folder) {
        let entry = entry.unwrap();
        assert_eq!(entry.metadata().unwrap().uid(), geteuid().as_raw(), "{}", entry.path().display());
    }
}

#[track_caller]
fn assert_probe_refuses(layout: Layout, words: &str) {
    let error = probe(full(layout)).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

fn a_bind_shows_other_files() {
    let folders = Folders::new();
    let before = listing(&folders.live);
    let layout = folders.layout_with(Mount::Write(folders.upper.clone()));
    assert!(layout.is_writable(&folders.live.join("new")));
    assert!(!layout.is_readable(&folders.upper));
    assert_eq!(folders.run(layout, "ls; cat src/main.c; echo made > new"), "src\ncopy\n");
    assert_eq!(listing(&folders.upper), ["new: made", "src/", "src/main.c: copy"]);
    assert_is_the_callers(&folders.upper);
    assert_eq!(listing(&folders.live), before);
}

fn a_bind_can_be_where_the_host_has_a_link_in_a_hidden_folder() {
    let folders = Folders::new();
    let link = folders.base.join("borrowed");
    symlink(folders.live.join("deps/a"), &link).unwrap();
    let mut layout = folders.layout();
    layout.grant(&folders.top, Access::Read);
    layout.grant(&folders.base, Access::Hidden);
    layout.mount(&link, Mount::Read(link.clone()));
    let text = "cd ../state*; ls; test ! -L borrowed; cat borrowed/lib.js; ! touch borrowed/new 2> /dev/null";
    assert_eq!(folders.run(layout, text), "borrowed\nlent\n");
}

fn a_mount_can_be_swapped_in_a_settled_layout() {
    let folders = Folders::new();
    let mut confinement = full(folders.layout());
    confinement.layout.mount(&folders.live, Mount::Read(folders.upper.clone()));
    assert!(confinement.layout.is_readable(&folders.live));
    assert!(!confinement.layout.is_writable(&folders.live));
    assert_eq!(folders.start(confinement, "ls; ! touch new 2> /dev/null").succeeds(), "src\n");
}

fn grants_below_a_mount_do_not_show_the_host() {
    let folders = Folders::new();
    let before = listing(&folders.live);
    let mut layout = folders.layout();
    layout.grant(&folders.live, Access::Write);
    layout.grant(&folders.live.join("src"), Access::Write);
    layout.grant(&folders.live.join("deps/a"), Access::Read);
    layout.grant(&folders.live.join("deps/b"), Access::Hidden);
    let text = "cat src/main.c; ls deps/b; touch src/new deps/a/new; ! mv deps moved 2> /dev/null";
    assert_eq!(folders.run(layout, text), "copy\n");
    assert_eq!(listing(&folders.live), before);
}

fn a_hidden_path_that_a_mount_lacks_is_not_made() {
    let folders = Folders::new();
    write(&folders.live.join("linked/secret"), "");
    symlink("src", folders.upper.join("linked")).unwrap();
    let mut layout = folders.layout_with(Mount::Write(folders.upper.clone()));
    layout.grant(&folders.live.join("deps/a"), Access::Hidden);
    layout.grant(&folders.live.join("linked"), Access::Hidden);
    assert_eq!(folders.run(layout, "ls; cat src/main.c"), "linked\nsrc\ncopy\n");
}

fn a_mount_is_refused_without_namespaces() {
    let folders = Folders::new();
    let confinement = Confinement { kind: SandboxKind::Files, ..full(folders.layout()) };
    let ending = folders.start(confinement, "true").ending();
    let cause = if kernel_has_files_mode() { "mount namespace" } else { "Linux 6.2" };
    assert!(matches!(&ending, Report::Unconfined { error } if error.contains(cause)), "{ending:?}");
}

fn change_live_files(folders: &Folders) {
    let before = listing(&folders.live);
    let text = "cat src/main.c; echo more >> deps/a/lib.js; rm -r deps/b; echo made > deps/new";
    assert_eq!(folders.run(folders.layout(), text), "copy\n");
    let expected = [
        "deps/",
        "deps/a/",
        "deps/a/lib.js: lent\nmore",
        "deps/b is a whiteout",
        "deps/new: made",
        "src/",
        "src/main.c: copy",
    ];
    assert_eq!(listing(&folders.upper), expected);
    assert_is_the_callers(&folders.upper);
    assert_eq!(listing(&folders.live), before);
}

fn changes_to_an_overlay_reach_only_its_upper_layer() {
    change_live_files(&Folders::new());
}

fn root_can_change_the_live_files_of_another_user() {
    let folders = Folders::new();
    give_away(&folders.live);
    fs::set_permissions(folders.live.join("deps"), Permissions::from_mode(0o700)).unwrap();
    change_live_files(&folders);
}

fn root_that_cannot_map_owners_is_refused_the_files_of_another_user() {
    let folders = Folders::new();
    give_away(&folders.live);
    assert_probe_refuses(folders.layout(), "belongs to another user");
}

fn the_layers_are_out_of_reach() {
    let folders = Folders::new();
    let elsewhere = folders.top.join("elsewhere");
    write(&elsewhere.join("lent"), "");
    let mut layout =
        folders.layout_with(Mount::Overlay(Overlay { live: Some(elsewhere), ..folders.overlay() }));
    layout.grant(&folders.top, Access::Write);
    let text = "ls; find ../elsewhere ../state* -mindepth 1; test ! -e /.staging";
    assert_eq!(folders.run(layout, text), "lent\nsrc\n");
}

/// `mv` would copy a folder that it cannot rename, and so change the file's inode.
fn a_folder_that_is_masked_below_can_be_renamed() {
    let folders = Folders::new();
    let file = File::open(folders.upper.join("src/main.c")).unwrap();
    assert_eq!(folders.run(folders.layout(), "mv src lib; ls"), "deps\nlib\n");
    let moved = folders.upper.join("lib/main.c");
    assert_eq!(moved.metadata().unwrap().ino(), file.metadata().unwrap().ino());
    assert_eq!(listing(&folders.upper), ["lib/", "lib/main.c: copy"]);
}

fn a_whiteout_that_is_added_later_hides_a_new_live_file() {
    let folders = Folders::new();
    let mut shell = folders.start(
        full(folders.layout()),
        "ls > /dev/null; echo ready; read go; ls; cat shown; test ! -e masked",
    );
    shell.output.read_line(&mut String::new()).unwrap();
    write(&folders.live.join("shown"), "live\n");
    write(&folders.live.join("masked"), "live\n");
    whiteout(&folders.mask.join("masked"));
    shell.input.write_all(b"\n").unwrap();
    assert_eq!(shell.succeeds(), "deps\nshown\nsrc\nlive\n");
}

fn a_live_folder_is_moved_by_copying() {
    let folders = Folders::new();
    assert_eq!(folders.run(folders.layout(), "mv deps/a moved; rm -r deps; mkdir deps; ls deps"), "");
    assert_eq!(
        listing(&folders.upper),
        ["deps/", "moved/", "moved/lib.js: lent", "src/", "src/main.c: copy"]
    );
    let mut mark = [0];
    rustix::fs::getxattr(folders.upper.join("deps"), "user.overlay.opaque", &mut mark).unwrap();
    assert_eq!(&mark, b"y");
}

/// A sandbox has one user, so the kernel has no owner to give their copies.
fn live_files_of_a_third_user_can_only_be_read() {
    let folders = Folders::new();
    give_away(&folders.live.join("deps/a"));
    give_away(&folders.live.join("deps/b/lib.js"));
    lchown(folders.live.join("deps/b/lib.js"), Some(0), None).unwrap();
    let text = "cd deps; cat a/lib.js; for change in 'touch a/lib.js' 'touch a/new' 'rm -f a/lib.js' 'touch b/lib.js' 'rm -f b/lib.js'; \
                do $change 2> /dev/null && echo $change; done; touch b/new";
    assert_eq!(folders.run(folders.layout(), text), "lent\n");
}

fn a_removed_layer_is_named() {
    let folders = Folders::new();
    fs::remove_dir_all(&folders.mask).unwrap();
    let error = format!("{} no longer exists", folders.mask.display());
    assert_eq!(folders.start(full(folders.layout()), "true").ending(), Report::Failed { error });

    let missing = folders.top.join("missing");
    assert_probe_refuses(folders.layout_with(Mount::Write(missing)), "missing no longer exists");
}

fn a_probe_leaves_nothing_behind() {
    let folders = Folders::new();
    let before = listing(&folders.top);
    probe(full(folders.layout())).unwrap();
    assert_eq!(listing(&folders.top), before);
}

fn a_probe_refuses_a_base_inside_the_live_layer() {
    let folders = Folders::new();
    let overlay = Overlay { live: Some(folders.top.clone()), ..folders.overlay() };
    assert_probe_refuses(folders.layout_with(Mount::Overlay(overlay)), "could not mount");
}

/// Lets this process mount things that no other sees.
#[expect(deprecated, reason = "only unsharing descriptors is unsound")]
fn enter_own_mount_namespace() {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    if rustix::thread::unshare(UnshareFlags::NEWNS).is_err() {
        rustix::thread::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS).unwrap();
        fs::write("/proc/self/setgroups", "deny").unwrap();
        fs::write("/proc/self/uid_map", format!("{user} {user} 1")).unwrap();
        fs::write("/proc/self/gid_map", format!("{group} {group} 1")).unwrap();
    }
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
}

fn a_probe_refuses_file_systems_that_cannot_serve() {
    enter_own_mount_namespace();
    let folders = Folders::new();
    probe(full(folders.layout())).unwrap();

    let inside = folders.live.join("deps/a");
    mount("tmpfs", &inside, "tmpfs", MountFlags::empty(), None).unwrap();
    assert_probe_refuses(folders.layout(), "something is mounted inside");
    unmount(&inside, UnmountFlags::DETACH).unwrap();

    // An overlay mounts on ramfs, which has no extended attributes.
    mount("ramfs", &folders.base, "ramfs", MountFlags::empty(), None).unwrap();
    assert_probe_refuses(folders.layout(), "could not change files");
    unmount(&folders.base, UnmountFlags::DETACH).unwrap();

    let outer = folders.top.join("outer");
    fs::create_dir(&outer).unwrap();
    mount("tmpfs", &outer, "tmpfs", MountFlags::empty(), None).unwrap();
    for layer in ["lower", "upper", "work"] {
        fs::create_dir(outer.join(layer)).unwrap();
    }
    let options =
        format!("lowerdir={0}/lower,upperdir={0}/upper,workdir={0}/work,userxattr", outer.display());
    let options = CString::new(options).unwrap();
    mount("overlay", &folders.base, "overlay", MountFlags::empty(), options.as_c_str()).unwrap();
    assert_probe_refuses(folders.layout(), "could not mount");
    unmount(&folders.base, UnmountFlags::DETACH).unwrap();
    unmount(&outer, UnmountFlags::DETACH).unwrap();
}
