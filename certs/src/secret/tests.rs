use super::*;

/// The PEM bodies are stand-ins, so that no key is kept in the repository.
const VERSION_1: &str = include_str!("certificates-v1.json");

fn holding(json: &str) -> Secret {
    let mut secret = Secret::default();
    write(&mut secret, &[]).unwrap();
    secret.data.as_mut().unwrap().insert(KEY.into(), ByteString(json.into()));
    secret
}

#[test]
fn version_1_opens_whole_and_is_what_is_written() {
    let generations = read(&holding(VERSION_1)).unwrap().unwrap();
    let mut secret = Secret::default();
    write(&mut secret, &generations).unwrap();
    let written: serde_json::Value = serde_json::from_slice(&secret.data.unwrap()[KEY].0).unwrap();
    assert_eq!(written, serde_json::from_str::<serde_json::Value>(VERSION_1).unwrap());
}

#[test]
fn only_our_own_damaged_secret_may_be_overwritten() {
    for damaged in ["", "{\"version\":1,\"gen", &VERSION_1.replace("PRIVATE KEY", "NOTHING")] {
        assert!(read(&holding(damaged)).unwrap().is_none(), "{damaged}");
    }
    for (secret, cause) in
        [(Secret::default(), "someone else's"), (holding(r#"{"version":2}"#), "version 2")]
    {
        assert!(read(&secret).err().unwrap().to_string().contains(cause));
    }
}
