//! A Java project with JUnit, built with Maven and with Gradle's wrapper, all from SDKMAN!.

use shotclock_testkit::eventually;
use xtask::installers::{provided, with_sdkman};

use super::{Attempt, CREDENTIAL, Project};

const FIX: &str = "sed -i s/41/42/ src/main/java/Shop.java";
const USE_SECOND: &str = "sed -i 's/41/41 + second.Second.ONE/' src/main/java/Shop.java";
/// Saves much of the work of a build that is over in seconds.
const QUICK_START: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";
const TEST: &str = "public class ShopTest {
    @org.junit.Test
    public void answer() { org.junit.Assert.assertEquals(42, Shop.answer()); }
}
";
const GRADLE_BUILD: &str = "plugins { id 'java' }
repositories { maven { url = registryUrl; allowInsecureProtocol = true } }
dependencies { testImplementation 'junit:junit:4.x' }
";

fn coordinates(group: &str, name: &str, version: &str) -> String {
    format!("<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>")
}

fn pom(name: &str, rest: &str) -> String {
    format!(
        "<project>\n<modelVersion>4.0.0</modelVersion>\n{}\n{rest}</project>\n",
        coordinates("own", name, "1")
    )
}

/// The registry has Debian's builds of JUnit and of Maven's plugins, and the library `own:second:1`.
fn java_project(check: &'static str, installed: &'static str) -> Project {
    let mut project = Project::new(check, installed);
    project.scratch = with_sdkman(project.scratch, "java", &provided("JDK"))
        .file("registry/own/second/1/second-1.pom", pom("second", ""))
        .file("Second.java", "package second; public class Second { public static int ONE = 1; }")
        .file("work/.gitignore", "/target\n/build\n/.gradle\n")
        .file("work/src/main/java/Shop.java", "class Shop { static int answer() { return 41; } }\n")
        .file("work/src/test/java/ShopTest.java", TEST);
    project.scratch.sh(&format!(
        "set -e; ln -s {}/* registry; javac -d . Second.java; zip -qr registry/own/second/1/second-1.jar second",
        provided("MAVEN_REPOSITORY").display()
    ));
    project
}

/// The element that has Maven use the version of a plugin that the registry has.
fn plugin(project: &Project, name: &str) -> String {
    let name = format!("maven-{name}-plugin");
    let version =
        project.scratch.sh(&format!("ls registry/org/apache/maven/plugins/{name} | sort -V | tail -1"));
    format!("<plugin>{}</plugin>\n", coordinates("org.apache.maven.plugins", &name, version.trim()))
}

#[test]
fn maven_works_from_the_hosts_repository() {
    let mut project = java_project("mvn -B test", "work/target");
    let settings = format!(
        "<settings>\n<mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors>\n\
         <servers>\n<server><id>other</id><username>me</username><password>\n{CREDENTIAL}\n</password></server>\n\
         <server><id>third</id><configuration><httpHeaders><property>\n\
         <name>Private-Token</name>\n<value>{CREDENTIAL}</value>\n\
         </property></httpHeaders></configuration></server>\n</servers>\n</settings>\n",
        project.registry.url()
    );
    let plugins = ["resources", "compiler", "surefire"].map(|name| plugin(&project, name)).concat();
    let build = format!(
        "<properties><maven.compiler.release>17</maven.compiler.release></properties>\n\
         <build><plugins>\n{plugins}</plugins></build>\n\
         <dependencies>\n<dependency>{}</dependency>\n</dependencies>\n",
        coordinates("junit", "junit", "4.x")
    );
    project.scratch = with_sdkman(project.scratch, "maven", &provided("MAVEN"))
        .file("home/.m2/settings.xml", settings)
        .file(
            "home/.m2/settings-security.xml",
            format!("<settingsSecurity><master>{CREDENTIAL}</master></settingsSecurity>"),
        )
        .file("work/.mvn/jvm.config", QUICK_START)
        .file("work/pom.xml", pom("shop", &build));
    project.install("true");

    let Attempt { check, .. } = project.assert_fixed_by(&format!("{FIX} && mvn -B -o test"));
    assert!(check.contains("Tests run: 1, Failures: 0"), "{check}");

    let project = project.with_named_registry("home/.m2/settings.xml");
    let second = coordinates("own", "second", "1");
    let add =
        format!("sed -i 's|<dependencies>|&<dependency>{second}</dependency>|' pom.xml && {USE_SECOND}");
    project.assert_adds_dependency(&add, &["pom.xml", "src/main/java/Shop.java"]);
}

#[test]
fn gradles_wrapper_works_from_the_hosts_downloads() {
    let mut project = java_project("./gradlew test", "work/build work/.gradle");
    let url = project.registry.url();
    project.scratch = with_sdkman(project.scratch, "gradle", &provided("GRADLE"))
        .file(
            "home/.gradle/gradle.properties",
            format!(
                "org.gradle.jvmargs={QUICK_START}\nregistryUrl={url}\n\
                 ownPassword={CREDENTIAL}\nsigning.key: {CREDENTIAL}\n"
            ),
        )
        .file("work/settings.gradle", "rootProject.name = 'shop'\n")
        .file("work/build.gradle", GRADLE_BUILD);
    project.scratch.sh("cd home/.sdkman/candidates/gradle && zip -qr0 $OLDPWD/registry/gradle-bin.zip 1");
    project.install(&format!("gradle wrapper --gradle-distribution-url {url}/gradle-bin.zip"));
    project.on_host("gradle --stop");
    eventually("the daemon has gone", || project.scratch.processes().is_empty());

    let Attempt { check, .. } = project.assert_fixed_by(FIX);
    assert!(check.contains(":test\n") && !check.contains("Downloading"), "{check}");

    let project = project.with_named_registry("home/.gradle/gradle.properties");
    let add =
        format!("echo \"dependencies {{ implementation 'own:second:1' }}\" >> build.gradle && {USE_SECOND}");
    project.assert_adds_dependency(&add, &["build.gradle", "src/main/java/Shop.java"]);
}
