//! A Ruby project with Bundler, whose gems are in the user's home.

use shotclock_testkit::Scratch;
use xtask::installers::{copy, prepend_to_path, provided};

use super::{CREDENTIAL, Project};

const FIX: &str = "sed -i s/41/42/ shop.rb";
/// Writes the index of the gems in the current folder, in the format that needs no server.
const INDEX: &str = r##"require "rubygems/package"
specs = Dir["gems/*.gem"].map { |file| Gem::Package.new(file).spec }
specs.each { |spec| File.binwrite("quick/Marshal.4.8/#{spec.full_name}.gemspec.rz", Zlib.deflate(Marshal.dump(spec))) }
all = specs.map { |spec| [spec.name, spec.version, "ruby"] }
{ specs: all, latest_specs: all, prerelease_specs: [] }.each do |name, list|
  File.binwrite("#{name}.4.8.gz", Zlib.gzip(Marshal.dump(list)))
end
"##;

/// Each gem has a program of its own name, which runs a script.
fn publish(scratch: &Scratch) {
    for name in ["first", "second"] {
        let specification = format!(
            "Gem::Specification.new('{name}', '1.0.0') {{ |gem| gem.summary = gem.author = 'own'
             gem.files = ['lib/{name}.rb']; gem.executables = ['{name}'] }}"
        );
        scratch.write(&format!("gem/{name}.gemspec"), specification);
        scratch.write(&format!("gem/lib/{name}.rb"), format!("{} = 1", name.to_uppercase()));
        scratch.write(&format!("gem/bin/{name}"), "load ARGV[0]");
    }
    scratch.write("index.rb", INDEX);
    scratch.sh(
        "set -e; mkdir -p registry/gems registry/quick/Marshal.4.8; cd gem; gem build first; gem build second
         mv *.gem ../registry/gems; cd ../registry; ruby ../index.rb",
    );
}

fn project(install: impl Fn(Scratch) -> Scratch) -> Project {
    let mut project = Project::new("bundle exec first test.rb", "");
    project.scratch = install(project.scratch)
        .file("home/.local/share/gem/credentials", format!(":rubygems_api_key: {CREDENTIAL}\n"))
        .file("work/Gemfile", format!("source '{}'\ngem 'first'\n", project.registry.url()))
        .file("work/shop.rb", "require 'first'\nANSWER = 41 * FIRST\n")
        .file("work/test.rb", "require './shop'\nraise 'wrong answer' unless ANSWER == 42\n");
    publish(&project.scratch);
    project
}

fn assert_works(project: &Project) {
    project.assert_fixed_by(&format!("bundle install && {FIX}"));
    let add = "bundle add second && sed -i 's/first/second/; s/41 . FIRST/42 * SECOND/' shop.rb";
    project.assert_adds_dependency(add, &["Gemfile", "Gemfile.lock", "shop.rb"]);
}

fn with_system_ruby(scratch: Scratch) -> Scratch {
    let path = format!("{}/bin:{}", provided("RUBY").display(), std::env::var("PATH").unwrap());
    scratch.env("PATH", path)
}

#[test]
fn gems_work_in_a_ruby_of_rbenvs() {
    let project = project(|scratch| {
        copy(&scratch, &provided("RUBY"), "home/.rbenv/versions/4");
        let mut scratch = scratch.file("home/.rbenv/version", "4");
        for program in ["ruby", "gem", "bundle"] {
            let shim = format!(
                "root=$(dirname $0)/..; PATH=$(realpath $root/versions/$(cat $root/version))/bin:$PATH; exec {program} \"$@\""
            );
            scratch = scratch.program(&format!("home/.rbenv/shims/{program}"), &shim);
        }
        prepend_to_path(scratch, "home/.rbenv/shims")
    });
    project.install("bundle install; gem contents first | grep .rbenv");
    assert_works(&project);
}

#[test]
fn gems_work_in_the_folder_that_gem_home_names() {
    let project = project(|scratch| {
        let gems = scratch.path("home/gems");
        prepend_to_path(with_system_ruby(scratch), "home/gems/bin").env("GEM_HOME", gems)
    });
    project.install("bundle install; test -d ~/gems/gems/first-1.0.0");
    assert_works(&project);
}

#[test]
fn gems_work_in_the_folder_that_bundlers_settings_name() {
    let project = project(with_system_ruby);
    project.scratch.write("work/.gitignore", "/vendor\n");
    project.install(&format!(
        "bundle config set --global path vendor/bundle; bundle config set --global gems.example.com me:{CREDENTIAL}
         bundle install"
    ));
    assert_works(&project);
}

#[test]
fn a_gem_that_was_installed_for_the_user_works() {
    let project =
        project(|scratch| prepend_to_path(with_system_ruby(scratch), "home/.local/share/gem/ruby/4.0.0/bin"));
    project.install(&format!(
        "gem install --user-install --clear-sources --source {} first; bundle install --local",
        project.registry.url()
    ));
    project.assert_fixed_by(FIX);
}
