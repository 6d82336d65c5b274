use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{MAX_BYTES, Piece, Source, read};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n";

/// Each object as `Kind/name`, and each text as `text@line`.
fn pieces(bytes: impl Into<Vec<u8>>) -> Result<String, String> {
    let mut found = Vec::new();
    let source = Source::new("in", &bytes.into()).map_err(|error| error.to_string())?;
    let outcome = source.pieces(|piece| {
        found.push(match piece {
            Piece::Object(it) => {
                format!("{}/{}", it["kind"], it["metadata"]["name"]).replace('"', "")
            }
            Piece::Text(_, line) => format!("text@{line}"),
        });
        Ok(())
    });
    outcome.map(|()| found.join(" ")).map_err(|error| error.to_string())
}

#[test]
fn finds_the_objects_in_every_layout() {
    let json = r#"{"kind": "Pod", "metadata": {"name": "a"}}"#;
    for (text, expected) in [
        (format!("---\n# Source: a\n{POD}---\n{POD}"), "text@1 Pod/a Pod/a"),
        (
            "apiVersion: v1\nitems:\n- kind: Pod\n  metadata: {name: a}\nkind: List\n".into(),
            "Pod/a",
        ),
        (r#"{"kind": "PodList", "items": [{"metadata": {"name": "a"}}]}"#.into(), "Pod/a"),
        (format!("{json}\n{json}"), "Pod/a Pod/a"),
        (format!("[{json}, {json}]"), "Pod/a Pod/a"),
        (format!("It hangs.\n```yaml\n{POD}```\nAny idea?"), "text@1 Pod/a text@7"),
        (format!("me@box:~$ kubectl get pod a -o yaml\n{POD}me@box:~$ \n"), "Pod/a"),
        (format!("PS C:\\Users\\me> kubectl get pod a -o json\n{json}"), "Pod/a"),
        (format!("{POD}data:\n  readme: |\n    ```\n    $ kubectl get pods\n    ---\n"), "Pod/a"),
        (format!("Name: a\nAnnotations: last-applied:\n  {json}\nEvents: <none>"), "text@1"),
        (r#"{"level":"error","msg":"no space left on device"}"#.into(), "text@1"),
    ] {
        assert_eq!(pieces(text.clone()).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn decodes_what_windows_and_terminals_save() {
    let crlf = POD.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        POD.replace("kind", "^[[1;34mkind^[[0m").into_bytes(),
        format!("\x1b]0;a title that was cut\n{POD}").into_bytes(),
        POD.replace("kind", "\x1b[1;34mkind\x1b[0m").into_bytes(),
    ] {
        assert_eq!(pieces(bytes).as_deref(), Ok("Pod/a"));
    }
    let unmarked: Vec<_> = crlf.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        pieces(unmarked).unwrap_err(),
        "in:1: this is not text. Unpack it, or save it as UTF-8"
    );
}

#[test]
fn an_error_names_the_file_and_the_line() {
    for (text, start) in [
        (format!("{POD}---\n{POD} labels: [\n"), "in:10: "),
        ("\n{\n\"kind\": \"Pod\",\n\"metadata\": {".into(), "in:4: EOF"),
        ("\n\napiVersion: v1\nmetadata: {}\n".into(), "in:3: this object has no \"kind\""),
        ("a\nb\0\0".into(), "in:2: this is not text"),
    ] {
        let error = pieces(text).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
    assert!(pieces(format!("{POD}{POD}")).unwrap_err().contains("--- between documents"));
}

#[test]
fn reads_a_folder_and_refuses_too_much() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    for name in ["a.yaml", "sub/b.LOG", ".hidden.yaml", "c.png"] {
        fs::write(folder.path().join(name), POD).unwrap();
    }
    assert_eq!(read(&[folder.path().into()]).unwrap().len(), 2);

    fs::File::create(folder.path().join("huge.json")).unwrap().set_len(MAX_BYTES).unwrap();
    let error = read(&[folder.path().into()]).err().unwrap().to_string();
    assert!(error.contains("huge.json: the input is over the limit of 1 GiB"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_pieces_or_a_line(at in 0..POD.len(), junk: Vec<u8>) {
        let mut bytes = POD.as_bytes().to_vec();
        bytes.splice(at..at, junk);
        if let Err(error) = pieces(bytes) {
            prop_assert!(error.split(':').nth(1).unwrap().parse::<usize>().is_ok(), "{}", error);
        }
    }
}
