//! Certificates and keys as OpenSSL makes them.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use testbed::{
    Authority, ControlPlane, Fixture, Process, Tool, forward_proxy::ForwardProxy, identity,
    scratch_dir, server,
};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::{Comparison, changed};

async fn openssl(dir: &Path, line: &str) {
    let mut command = Tool::Openssl.command().await;
    Process::run(command.current_dir(dir).args(line.split_whitespace()))
        .await
        .success();
}

fn curve(name: &str) -> String {
    format!("-newkey ec -pkeyopt ec_paramgen_curve:{name}")
}

/// Makes `NAME.crt` and `NAME.key`, for the host `NAME`. It is a CA unless `options` say otherwise.
async fn certify(dir: &Path, name: &str, options: &str) {
    let files = format!("-keyout {name}.key -out {name}.crt");
    let names = format!("-subj /CN={name} -addext subjectAltName=DNS:{name}");
    openssl(dir, &format!("req -x509 -nodes {files} {names} {options}")).await;
}

/// One apiserver serves them all, each under its own name.
#[tokio::test]
async fn serving_certificates_are_verified_as_kubectl_verifies_them() {
    let scratch = scratch_dir();
    let dir = scratch.path();
    let [p256, p384, p521] = ["P-256", "P-384", "P-521"].map(curve);
    let leaf = |key: &str, ca: &str, hash: &str| {
        format!("{key} -CA {ca}.crt -CAkey {ca}.key -{hash} -addext basicConstraints=CA:FALSE")
    };
    let made = [
        ("ca256", p256.clone()),
        ("ca384", p384),
        ("ca521", p521.clone()),
        ("rsa", "-newkey rsa:2048".into()),
        ("key521", leaf(&p521, "ca256", "sha256")),
        ("by521", leaf(&p256, "ca521", "sha256")),
        ("all521", leaf(&p521, "ca521", "sha512")),
        ("by384", leaf(&p256, "ca384", "sha512")),
        (
            "client",
            format!("{p256} -addext extendedKeyUsage=clientAuth"),
        ),
        ("subca", format!("{p256} -CA ca256.crt -CAkey ca256.key")),
    ];
    for (name, options) in &made {
        certify(dir, name, options).await;
    }
    for (name, year) in [("expired", 2000), ("early", 3000)] {
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        [params.not_before, params.not_after] =
            [year, year + 1].map(|it| rcgen::date_time_ymd(it, 1, 1));
        let key = rcgen::KeyPair::generate().unwrap();
        fs::write(
            dir.join(format!("{name}.crt")),
            params.self_signed(&key).unwrap().pem(),
        )
        .unwrap();
        fs::write(dir.join(format!("{name}.key")), key.serialize_pem()).unwrap();
    }
    // The same names as `ca521`, with another key.
    openssl(
        dir,
        &format!("req -x509 -nodes {p521} -keyout twin.key -out twin.crt -subj /CN=ca521"),
    )
    .await;
    let names = made
        .iter()
        .map(|(name, _)| *name)
        .chain(["expired", "early"]);
    let flags = names.map(|name| {
        let path = dir.join(name).display().to_string();
        format!("--tls-sni-cert-key={path}.crt,{path}.key:{name},alias.{name}")
    });
    let flags: Vec<_> = flags.collect();
    let plane = ControlPlane::with_flags(&Vec::from_iter(flags.iter().map(String::as_str))).await;
    let t = Fixture::on(plane).await;
    let config = |name: &str, trusted: &str| {
        let file = dir.join(format!("{trusted}.crt"));
        let cluster = json!({"tls-server-name": name, "certificate-authority": file, "certificate-authority-data": null});
        changed(&t, cluster, json!({}))
    };

    let mut forms = Comparison::new(&t);
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    fs::write(
        dir.join("bundle.crt"),
        format!("{damaged}{}", t.plane.ca.cert()),
    )
    .unwrap();
    for (name, trusted) in [
        ("ca256", "ca256"),
        ("ca521", "ca521"),
        ("rsa", "rsa"),
        ("key521", "ca256"),
        ("by521", "ca521"),
        ("all521", "ca521"),
        ("by384", "ca384"),
        ("by384", "by384"),
        ("subca", "subca"),
        ("localhost", "bundle"),
    ] {
        forms
            .works(&format!("{name} under {trusted}"), &config(name, trusted))
            .await;
    }
    for (name, trusted, word) in [
        ("alias.ca256", "ca256", "tls-server-name"),
        ("expired", "expired", "clock"),
        ("early", "early", "clock"),
        ("client", "client", "Purpose"),
        ("ca521", "twin", "invalid peer certificate"),
        ("all521", "twin", "BadSignature"),
        ("all521", "ca256", "certificate-authority"),
    ] {
        forms
            .is_refused_by_both(
                &format!("{name} under {trusted}"),
                &config(name, trusted),
                &[word],
            )
            .await;
    }
    forms
        .is_explained(
            "a CA under another",
            &config("subca", "ca256"),
            &["add the server's own certificate"],
        )
        .await;
    forms.finish();
}

#[tokio::test]
async fn client_certificates_work_or_are_explained() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let dir = t.dir.path();
    t.write("ca.crt", t.plane.ca.cert());
    t.write("ca.key", t.plane.ca.key());
    let config = |key: &str| {
        t.kubeconfig()
            .with_user(json!({"client-certificate": "user.crt", "client-key": key}))
    };
    let issue = async |generate: &str, options: &str| {
        openssl(dir, &generate.replacen(' ', " -out user.key ", 1)).await;
        let signed = "-subj /CN=ada -CA ca.crt -CAkey ca.key -out user.crt";
        openssl(dir, &format!("req -key user.key {signed} {options}")).await;
    };
    // Without a configuration, OpenSSL adds no extensions.
    let version_1 = "-x509v1 -config /dev/null";
    for (generate, options) in [
        ("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521", ""),
        ("ecparam -genkey -name secp521r1", ""),
        ("ecparam -genkey -name secp384r1", ""),
        ("genpkey -algorithm ED25519", ""),
        ("genrsa -traditional 2048", version_1),
    ] {
        issue(generate, options).await;
        forms
            .works(&format!("{generate} {options}"), &config("user.key"))
            .await;
    }
    openssl(
        dir,
        "pkey -in user.key -aes128 -passout pass:word -out locked.key",
    )
    .await;
    forms
        .is_refused_by_both(
            "an encrypted key",
            &config("locked.key"),
            &["locked.key", "decrypt"],
        )
        .await;
    forms
        .is_refused_by_both(
            "another's key",
            &config("ca.key"),
            &["ca.key", "does not belong"],
        )
        .await;
    issue("genrsa 1024", "").await;
    forms
        .is_explained("a short key", &config("user.key"), &["user.key", "2048"])
        .await;
    forms.finish();
}

/// An `https` forward proxy that leads to the apiserver, for as long as the runtime lasts.
fn secure_gateway(t: &Fixture, ca: &Authority) -> String {
    let pair = ca.loopback_cert();
    let chain = vec![CertificateDer::from_pem_slice(pair.cert.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(identity::crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let plain = ForwardProxy::start(t.plane.address());
    let listener = server::listen("127.0.0.1:0".parse().unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let plain = plain;
        while let Ok((tcp, _)) = listener.accept().await {
            let accepted = acceptor.accept(tcp);
            let target = plain.address;
            tokio::spawn(async move {
                copy_bidirectional(&mut accepted.await?, &mut TcpStream::connect(target).await?)
                    .await
            });
        }
    });
    url
}

#[tokio::test]
async fn a_forward_proxy_may_speak_tls() {
    let t = Fixture::new().await;
    let mut forms = Comparison::new(&t);
    let through = |ca| changed(&t, json!({"proxy-url": secure_gateway(&t, ca)}), json!({}));
    forms.works("a trusted one", &through(&t.plane.ca)).await;
    let stranger = Authority::new("stranger");
    forms
        .is_refused_by_both(
            "another",
            &through(&stranger),
            &["through the proxy", "UnknownIssuer"],
        )
        .await;
    forms.finish();
}

/// This apiserver cannot serve such a certificate, so a stand-in does.
#[tokio::test]
async fn a_certificate_with_ml_dsa_is_verified() {
    let key = || rcgen::KeyPair::generate_for(&rcgen::PKCS_ML_DSA_65).unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let ca = rcgen::CertifiedIssuer::self_signed(params, key()).unwrap();
    let (params, key) = (
        rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap(),
        key(),
    );
    let pair = identity::KeyPair {
        cert: params.signed_by(&key, &ca).unwrap().pem(),
        key: key.serialize_pem(),
    };
    let reply = async |_| Ok(server::respond(200, "application/json", "{}"));
    let upstream = server::Server::start(&pair, &[testbed::Protocol::Http2], reply);
    let kubeconfig = identity::Kubeconfig::new(&upstream.url(), &ca.pem(), "token");
    let proxy = testbed::ProxyBuilder::new(&kubeconfig).start().await;
    assert_eq!(proxy.client.get("/version").await, json!({}));
}
