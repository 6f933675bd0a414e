//! One node that is a whole cluster, with a network of its own for pods and no route out.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use shotclock_testkit::eventually;

/// From a range that is set aside for documentation.
pub const ADDRESS: &str = "192.0.2.10";
pub const PAUSE_IMAGE: &str = "localhost/pause:test";

pub fn here(name: &str) -> String {
    std::env::current_dir().unwrap().join(name).display().to_string()
}

pub fn from_debian(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("DEBIAN_TOOLS").expect("run this with `cargo xtask test-cluster`"))
        .join(path)
}

fn shell(text: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", text]).env("KUBECONFIG", here("admin.json")).stdin(Stdio::null());
    command
}

#[track_caller]
pub fn sh(text: &str) -> String {
    let output = shell(text).output().unwrap();
    assert!(output.status.success(), "`{text}` failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn succeeds(text: &str) -> bool {
    shell(text).output().unwrap().status.success()
}

/// It ends with the namespace.
pub fn daemon(text: &str) {
    let log = File::create(format!("{}.log", text.split(' ').next().unwrap())).unwrap();
    let mut command = shell(&format!("exec {text}"));
    std::thread::spawn(move || command.stdout(log.try_clone().unwrap()).stderr(log).status());
}

pub fn write_json(path: &str, value: Value) {
    fs::create_dir_all(PathBuf::from(here(path)).parent().unwrap()).unwrap();
    fs::write(path, value.to_string()).unwrap();
}

/// Returns once images can be imported.
pub fn start_control_plane() {
    sh(&format!("ip address add {ADDRESS}/32 dev lo"));
    sh(&format!(
        "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=authority -keyout ca-key.pem -out ca.pem
         openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=api -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
             -addext subjectAltName=IP:{ADDRESS} -addext basicConstraints=CA:FALSE"
    ));
    fs::write("tokens.csv", "made-up-admin-token,admin,1,system:masters\n").unwrap();
    write_json(
        "admin.json",
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": format!("https://{ADDRESS}:6443"), "certificate-authority": here("ca.pem") } }],
            "users": [{ "name": "admin", "user": { "token": "made-up-admin-token" } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "admin" } }],
        }),
    );
    daemon("etcd --data-dir=/var/lib/etcd");
    daemon(&format!(
        "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS} --authorization-mode=RBAC \
         --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv --service-cluster-ip-range=198.51.100.0/24 \
         --service-account-issuer=test --service-account-key-file=key.pem --service-account-signing-key-file=key.pem \
         --kubelet-preferred-address-types=InternalIP"
    ));
    start_containerd();
}

fn start_containerd() {
    let addresses =
        json!({ "type": "host-local", "subnet": "203.0.113.0/24", "routes": [{ "dst": "0.0.0.0/0" }] });
    write_json(
        "cni/pods.conflist",
        json!({ "cniVersion": "0.4.0", "name": "pods", "plugins": [{ "type": "ptp", "ipam": addresses }] }),
    );
    let cri = json!({
        "sandbox_image": PAUSE_IMAGE, "disable_apparmor": true, "restrict_oom_score_adj": true,
        "cni": { "bin_dir": from_debian("usr/lib/cni"), "conf_dir": here("cni") },
    });
    let settings = json!({ "version": 2, "disabled_plugins": ["io.containerd.internal.v1.opt"], "plugins": { "io.containerd.grpc.v1.cri": cri } });
    fs::write("containerd.toml", toml::to_string(&settings).unwrap()).unwrap();
    daemon("containerd --config=containerd.toml");
    eventually("containerd is up", || succeeds("ctr version"));
}

pub fn start_the_rest() {
    eventually("the API server is ready", || succeeds("kubectl get --raw /readyz"));
    let common = "--kubeconfig=admin.json --leader-elect=false --secure-port=0";
    daemon(&format!(
        "kube-controller-manager {common} --root-ca-file=ca.pem --service-account-private-key-file=key.pem --flex-volume-plugin-dir=/run/flex"
    ));
    daemon(&format!("kube-scheduler {common}"));
    write_json(
        "kubelet.json",
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock", "cgroupDriver": "cgroupfs", "failCgroupV1": false,
            "failSwapOn": false, "oomScoreAdj": 0, "makeIPTablesUtilChains": false, "resolvConf": "", "volumePluginDir": "/run/flex",
            // There is nowhere to pull an image from again.
            "imageGCHighThresholdPercent": 100, "evictionHard": { "memory.available": "100Mi" },
            "authentication": { "anonymous": { "enabled": true }, "webhook": { "enabled": false } }, "authorization": { "mode": "AlwaysAllow" },
        }),
    );
    daemon(&format!("kubelet --kubeconfig=admin.json --config=kubelet.json --node-ip={ADDRESS}"));
    eventually("the node is ready", || succeeds("kubectl wait --for=condition=Ready --timeout=5s node/node"));
}

/// Makes an image of the folder `root`.
pub fn import_image(name: &str, root: &str, entrypoint: &[&str]) {
    let digest =
        sh(&format!("tar --create --owner=0 --group=0 --directory={root} . | tee layer.tar | sha256sum"));
    write_json(
        "config.json",
        json!({
            "os": "linux", "architecture": sh("dpkg --print-architecture").trim(),
            "config": { "Entrypoint": entrypoint, "Env": ["PATH=/usr/bin:/bin"] },
            "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", &digest[..64])] },
        }),
    );
    write_json(
        "manifest.json",
        json!([{ "Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [name] }]),
    );
    sh("tar --create manifest.json config.json layer.tar | ctr --namespace=k8s.io images import -");
}

/// `id` is as a pod's status gives it.
pub fn kill_container(id: &str) {
    sh(&format!(
        "ctr --namespace=k8s.io tasks kill --signal=SIGKILL {}",
        id.trim_start_matches("containerd://")
    ));
}
