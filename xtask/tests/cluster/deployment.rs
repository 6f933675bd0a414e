//! The shipped manifests, changed only where this cluster lacks something: room, DNS, Services and storage.

use std::fs;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{LazyLock, Mutex};

use serde_json::json;
use shotclock_testkit::{Api, TOKEN, eventually};

use crate::node::{self, ADDRESS, PAUSE_IMAGE, daemon, from_debian, here, sh, write_json};

static SERVER_POD: Mutex<String> = Mutex::new(String::new());

pub static API: LazyLock<Api> = LazyLock::new(|| {
    node::start_control_plane();
    import_images();
    node::start_the_rest();
    serve_a_repository();
    deploy();
    stand_in_for_the_service();
    await_server();
    Api::new(&format!("http://{ADDRESS}:7410"))
});

/// shotclock, a shell and git.
fn import_images() {
    sh(&format!(
        "mkdir -p image/{{bin,tmp,usr/bin}} && cp {} image/bin/ && chroot image /bin/busybox --install -s /bin",
        from_debian("bin/busybox").display()
    ));
    node::import_image(PAUSE_IMAGE, "image", &["/bin/sleep", "2147483647"]);
    sh(
        r#"cp --parents --dereference /usr/bin/git $(ldd /usr/bin/git "$SHOTCLOCK_BIN" | grep -o '\s/[^ ]*' | sort -u) image"#,
    );
    sh(r#"strip -o image/usr/bin/shotclock "$SHOTCLOCK_BIN""#);
    node::import_image(concat!("localhost/shotclock:", env!("CARGO_PKG_VERSION")), "image", &["shotclock"]);
}

fn serve_a_repository() {
    sh(
        "git init -q -b main repos/shop && cd repos/shop && mkdir tests && echo one > file && echo fixed > tests/expected \
        && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start",
    );
    daemon(&format!("git daemon --export-all --max-connections=0 --base-path={}", here("repos")));
}

fn deploy() {
    sh(&format!(
        "cp -R {}/../deploy/kubernetes shipped && install -d -o 1000 -g 1000 /var/lib/runs",
        env!("CARGO_MANIFEST_DIR")
    ));
    let edit = |file: &str, shipped: &str, ours: &str| {
        let text = fs::read_to_string(file).unwrap();
        assert!(text.contains(shipped), "{shipped} in {file}");
        fs::write(file, text.replace(shipped, ours)).unwrap();
    };
    edit("shipped/pod-template.yaml", "cpu: 500m, memory: 1Gi", "cpu: 20m, memory: 32Mi");
    edit("shipped/pod-template.yaml", "memory: 4Gi", "memory: 256Mi");
    edit(
        "shipped/server.yaml",
        "server.shotclock.svc:7410",
        &format!("{ADDRESS}:7410\n            - --pod-start-timeout=45s"),
    );
    let api = format!(
        r#"env: [{{name: KUBERNETES_SERVICE_HOST, value: {ADDRESS}}}, {{name: KUBERNETES_SERVICE_PORT, value: "6443"}}, "#
    );
    edit("shipped/server.yaml", "env: [", &api);
    write_json(
        "volume.json",
        json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": "runs" },
            "spec": { "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "50Gi" }, "hostPath": { "path": "/var/lib/runs" } },
        }),
    );
    sh(&format!(
        "kubectl create -f volume.json -f shipped/namespaces.yaml
         kubectl create secret generic tokens -n shotclock --from-literal=SHOTCLOCK_TOKEN={TOKEN}
         kubectl create secret generic keys -n shotclock-runs --from-literal=SHOP_TOKEN=made-up-shop-secret
         kubectl apply -k shipped"
    ));
}

fn stand_in_for_the_service() {
    let listener = TcpListener::bind((ADDRESS, 7410)).unwrap();
    let pass_on = |near: TcpStream| {
        let pod = SERVER_POD.lock().unwrap().clone();
        let far = TcpStream::connect((pod, 7410))?;
        for (mut from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
            to.set_nodelay(true)?;
            std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
        }
        std::io::Result::Ok(())
    };
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            _ = pass_on(near);
        }
    });
}

pub fn await_server() {
    eventually("the server is up", || {
        let pod = sh("kubectl get pods -n shotclock -o jsonpath='{.items[*].status.podIP}'");
        *SERVER_POD.lock().unwrap() = pod;
        Api::new(&format!("http://{ADDRESS}:7410")).attempt("GET", "/healthz", "").is_some()
    });
}

/// SIGKILL, after which the kubelet starts its container again.
pub fn kill_server() {
    let id =
        sh("kubectl get pods -n shotclock -o jsonpath='{.items[0].status.containerStatuses[0].containerID}'");
    node::kill_container(&id);
}
