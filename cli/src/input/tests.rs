use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Gap, MAX_BYTES, Piece, Source, manifests, read};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n";

/// Each object as `Kind/name`, and all else by what it is. Each has its line if `with_lines`.
fn outline(bytes: impl Into<Vec<u8>>, with_lines: bool) -> Result<String, String> {
    let mut found = Vec::new();
    let source = Source::new("in", &bytes.into()).map_err(|error| error.to_string())?;
    let outcome = source.pieces(|line, piece| {
        let name = match piece {
            Piece::Object(it, _) => format!("{}/{}", it["kind"], it["metadata"]["name"]),
            Piece::Text(_) => "text".into(),
            Piece::Log(_) => "log".into(),
            Piece::Gap(Gap::Broken(_), _) => "Broken".into(),
            Piece::Gap(gap, _) => format!("{gap:?}"),
        };
        found.push(if with_lines { format!("{name}@{line}") } else { name }.replace('"', ""));
        Ok(())
    });
    outcome.map(|()| found.join(" ")).map_err(|error| error.to_string())
}

fn pieces(bytes: impl Into<Vec<u8>>) -> Result<String, String> {
    outline(bytes, false)
}

/// The notes of a command that must read every manifest.
fn strictly(sources: anyhow::Result<Vec<Source>>) -> Result<Vec<String>, String> {
    sources.and_then(|it| manifests(&it, |_, _, _| Ok(()))).map_err(|error| error.to_string())
}

fn check(rows: &[(String, &str)]) {
    let outcomes = rows.iter().map(|(text, expected)| (text, expected, outline(&**text, true)));
    let wrong = outcomes.filter(|(_, expected, found)| found.as_deref() != Ok(expected));
    let wrong: Vec<_> =
        wrong.map(|(text, it, found)| format!("{found:?}, not {it}:\n{text}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

const JSON: &str = r#"{"kind": "Pod", "metadata": {"name": "a"}}"#;
const ITEM: &str = "- kind: Pod\n  metadata:\n    name: a\n";
const EVENT: &str = "  Warning  FailedMount  3s  kubelet  for volume \"x\" : it failed\n";

fn list(items: &str) -> String {
    format!("apiVersion: v1\nitems:\n{items}kind: List\nmetadata:\n  resourceVersion: \"\"\n")
}

fn prefixed(margin: &str, text: &str) -> String {
    text.lines().flat_map(|line| [margin, line, "\n"]).collect()
}

#[test]
#[rustfmt::skip]
fn finds_the_objects_in_every_layout() {
    check(&[
        (format!("---\n# Source: a\n{POD}---\n{POD}"), "text@2 Pod/a@3 Pod/a@8"),
        (format!("{POD}{POD}"), "Pod/a@1 Pod/a@5"),
        (list(&ITEM.repeat(2)).repeat(2), "Pod/a@3 Pod/a@6 Pod/a@14 Pod/a@17"),
        (format!("kind: List\nitems:\n{}", prefixed("  ", ITEM)), "Pod/a@3"),
        (ITEM.repeat(2), "Pod/a@1 Pod/a@4"),
        (list("- {kind: Pod, metadata: &m {name: a}}\n- {kind: Node, metadata: *m}\n"), "Pod/a@1 Node/a@1"),
        ("apiVersion: v1\nitems: []\nkind: List\n".into(), ""),
        ("apiVersion: v1\nitems:\n- metadata: {name: a}\nkind: DaemonSetList\n".into(), "DaemonSet/a@3"),
        (r#"{"kind": "PodList", "items": [{"metadata": {"name": "a"}}]}"#.into(), "Pod/a@1"),
        (r#"{"kind": "PodList", "apiVersion": "v1", "items": null}"#.into(), ""),
        (r#"[{"metadata": {"name": "a"}, "spec": {"containers": []}, "status": {}}]"#.into(), "Pod/a@1"),
        (format!("{JSON}\n{JSON}{JSON}"), "Pod/a@1 Pod/a@2 Pod/a@2"),
        (format!("[{JSON},\n{JSON}]"), "Pod/a@1 Pod/a@2"),
        ("---\n{\n  apiVersion: \"v1\",\n  kind: \"Pod\",\n  metadata: {\n    name: \"a\",\n  },\n}\n".into(), "Pod/a@2"),
        ("apiVersion: a.io/v1\nitems: [a, b]\nkind: Cart\nmetadata: {name: a}\n".into(), "Cart/a@1"),
        (r#"{"items": [{"sku": 1}], "kind": "Cart", "metadata": {"name": "a"}}"#.into(), "Cart/a@1"),
        ("apiVersion: a.io/v1\nkind: Cart\nitems:\n- sku: 1\n".into(), "Cart/null@1"),
        ("apiVersion: a.io/v1\nkind: AllowList\nmetadata: {name: a}\n".into(), "AllowList/a@1"),
        (format!("{POD}data:\n  readme: |\n    ```\n    $ kubectl get pods\n    ---\n    > kind: Job\n    > spec: a\n"), "Pod/a@1"),
        (format!("{POD}spec:\n  args: [\n    a,\n  ]\n  note:\n    on the next line\n"), "Pod/a@1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn text_around_a_manifest_stays_text() {
    check(&[
        (format!("It hangs.\n```yaml\n{POD}```\nAny idea?"), "text@1 Pod/a@3 text@8"),
        (format!("```{}```\n{{code:yaml}}\n{POD}{{code}}", POD.trim_end()), "Pod/a@1 Pod/a@6"),
        (format!("me@box:~$ kubectl get pod a -o yaml\n{POD}me@box:~$ \n"), "Pod/a@2"),
        (format!("PS C:\\Users\\me> kubectl get pod a -o json\n{JSON}"), "Pod/a@2"),
        (format!("problem: it is stuck\n{POD}error: see: this\n"), "text@1 Pod/a@2 text@6"),
        (format!("manifest:\n{}logs:\n{EVENT}", prefixed("    ", POD)), "text@1 Pod/a@2 text@6"),
        (format!("{POD}\nevents:\n{EVENT}"), "Pod/a@1 text@5"),
        (format!("{POD}{EVENT}"), "Pod/a@1 text@5"),
        (format!("{POD}- we tried a restart\n"), "Pod/a@1 text@5"),
        (format!("Name: a\nEvents:\n{EVENT}{}", list(ITEM)), "text@1 Pod/a@6"),
        (format!("Name: a\nAnnotations: last-applied:\n  {JSON}\nEvents: <none>"), "text@1"),
        (format!("{JSON}\n==== START logs for container c of pod n/a ====\n{POD}==== END logs for container c of pod n/a ====\n{JSON}"), "Pod/a@1 log@2 Pod/a@8"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_other_files_of_a_repository_or_a_bundle_are_no_manifests() {
    let script = format!("jobs:\n  a:\n    run: |\n{}", prefixed("      ", POD));
    check(&[
        ("apiVersion: v2\nname: chart\nversion: 1.0.0\n".into(), "text@1"),
        ("kind: DaemonSet\nreplicas: 1\nweb:\n  apiVersion: apps/v1\n  kind: Deployment\n".into(), "text@1"),
        ("kind: pipeline\nmetadata: {a: b}\n".into(), "text@1"),
        (script, "text@1"),
        ("apiVersion: v1\nitems:\n- a\n- b\n".into(), "text@1"),
        (POD.replace("name: a", "name: {{template \"a\" .}}"), "Template@1"),
        (POD.replace("name: a", r#"name: "{{ .Chart.Name | replace "+" "_" }}""#), "Template@1"),
        (prefixed("# ", POD), "text@1"),
        ("{\n  \"name\": \"app\",\n  \"items\": [{\"a\": 1}]\n}\n".into(), "text@1"),
        ("starting\nconfig:\n  kind: postgres\nready\n".into(), "text@1"),
        ("{\"level\":\"error\",\"msg\":\"cut\n{\"level\":\"info\"}\n".into(), "text@1"),
        (format!("{{{{- if .Values.on }}}}\n{POD}{{{{- end }}}}\n"), "text@1 Template@2"),
        (POD.replace("name: a", "name: {{ .Release.Name }}"), "Template@1"),
        (format!("{POD}data:\n  rule: |\n    {{{{ $value }}}}\n"), "Pod/a@1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_margin_comes_off_only_where_lines_share_it() {
    let numbered: String = (8..).zip(POD.lines()).flat_map(|(n, it)| [format!("{n:>4}\t{it}"), "\n".into()]).collect();
    check(&[
        (format!("Ann wrote:\n{}Thanks", prefixed("> > ", POD)), "text@1 Pod/a@2 text@6"),
        (prefixed(">", POD), "Pod/a@1"),
        (prefixed("\t", POD), "Pod/a@1"),
        (prefixed("2027-01-02 10:00:00,1 - INFO - ", &list(ITEM)), "Pod/a@3"),
        (prefixed("e2e\tDump state\t2027-01-02T10:00:00.1Z ", &format!("Run it\n{JSON}")), "text@1 Pod/a@2"),
        (prefixed("│ ", &POD.replace('\n', "   │\n")), "Pod/a@1"),
        (numbered, "Pod/a@1"),
        (format!("{POD}  labels:\n    a.io/kind: Job\n    a.io/name: b\n"), "Pod/a@1"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_list_loses_only_the_items_that_are_damaged() {
    let json = format!("{{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n    {JSON},\n    {JSON}\n  ],\n  \"kind\": \"List\"\n}}\n");
    let running = format!("{ITEM}  status:\n    phase: Running\n");
    check(&[
        (list(&format!("{ITEM}- kind: [\n{ITEM}")), "Pod/a@3 Broken@6 Pod/a@7"),
        (format!("apiVersion: v1\nitems:\n{ITEM}{ITEM}"), "Pod/a@3 CutShort@9"),
        (format!("apiVersion: v1\nitems:\n{running}{}", list(ITEM)), "Pod/a@3 CutShort@8 Pod/a@10"),
        (format!("apiVersion: v1\nitems:\n{ITEM}kind: Li"), "Pod/a@3 CutShort@6"),
        (format!("    {JSON},\n    {JSON}\n  ]\n}}"), "Fragment@1 Pod/a@1 Pod/a@2"),
        (format!("    message: lost\n{ITEM}kind: List\n"), "Fragment@1 Pod/a@2 CutShort@5"),
        (json.replacen("\"Pod\"", "'Pod", 1), "Broken@4 Pod/a@5"),
        (format!("{}\n{json}", &json[..100]), "Pod/a@4 CutShort@4 Pod/a@9 Pod/a@10"),
        (format!("      \"message\": \"lost\"\n    }},\n    {JSON}\n  ],\n  \"kind\": \"List\"\n}}"), "Fragment@1 Pod/a@3 CutShort@5"),
        (format!(r#"{{"kind":"PodList","metadata":{{"continue":"ey"}},"items":[{JSON}]}}"#), "Pod/a@1 CutShort@1"),
    ]);
}

#[test]
fn a_long_file_keeps_its_order_its_aliases_and_its_lines() {
    let filler = format!("  labels: {{a: {}}}\n", "a".repeat(9000));
    let mut documents: Vec<_> =
        (0..100).map(|n| POD.replace(": a", &format!(": a{n}")) + &filler).collect();
    let mut expected: Vec<_> = (0..100).map(|n| format!("Pod/a{n}@{}", 6 * n + 1)).collect();
    documents[40] = "kind: Pod\nspec: &m\n  name: a40\nmetadata: *m\n\n".into();
    (documents[70], expected[70]) = (format!("{POD} a: b\n"), "Broken@425".into());
    assert_eq!(outline(documents.join("---\n"), true).unwrap(), expected.join(" "));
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
fn a_manifest_that_cannot_be_read_is_an_error_with_its_file_and_line() {
    for (text, start) in [
        (format!("{POD}---\n{POD} labels: [\n"), "in:10: "),
        (format!("{POD}spec\n  nodeName: a\n"), "in:5: "),
        (format!("{POD}spec:\n  volumes:\n- name: a\n  emptyDir: {{}}\n"), "in:7: "),
        (list(&format!("{ITEM}- kind: Pod\n  spec: a: b\n")), "in:7: "),
        ("\n{\n\"kind\": \"Pod\",\n\"metadata\": {".into(), "in:2: this dump is cut short"),
        ("\n\napiVersion: v1\nmetadata: {}\n".into(), "in:3: this object has no \"kind\""),
        ("a\nb\0\0".into(), "in:2: this is not text"),
    ] {
        let error = strictly(Source::new("in", text.as_bytes()).map(|it| vec![it])).unwrap_err();
        assert!(error.starts_with(start), "{error}\n{text}");
    }
}

#[test]
fn a_manifest_is_not_judged_by_the_half_above_its_mistake() {
    let outcome =
        |name, text: &str| strictly(Source::new(name, text.as_bytes()).map(|it| vec![it]));
    let head = format!("{POD}spec:\n  nodeName: a\n");
    for (name, text, start) in [
        ("in", format!("{head}  hostPID:true\n"), "in:7: "),
        ("in", format!("{head}  volu"), "in:7: "),
        ("in", format!("{head}\n<<<<<<< ours\n  volumes: []\n=======\n>>>>>>> theirs\n"), "in:8: "),
        ("a.yml", format!("{head}\nAsk Ann\n  volumes: []\n---\n{POD}"), "a.yml:8: "),
        ("a.json", format!("{JSON}\n\"spec\": 1}}"), "a.json:2: "),
        ("in", list(&format!("{ITEM}  spec\n{ITEM}")), "in:6: "),
        ("in", list(&format!("{ITEM}  spec\n")), "in:6: "),
    ] {
        let error = outcome(name, &text).unwrap_err();
        assert!(error.starts_with(start), "{error}\n{text}");
    }
    for (name, text, notes) in [
        ("a.yaml", format!("{head}# The end\n"), 0),
        ("a.yaml", format!("{head}--- !!map\n{head}---# next\n{head}"), 0),
        ("a.yaml", format!("{head}---\nAsk Ann\n"), 1),
        ("a.txt", format!("{head}\nAsk Ann\n{EVENT}"), 1),
    ] {
        assert_eq!(outcome(name, &text).map(|it| it.len()), Ok(notes), "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn only_what_does_not_parse_is_a_template() {
    let folded = "  annotations:\n    see: here\n      {{ $labels.pod }}\n";
    check(&[
        (format!("{POD}{folded}"), "Pod/a@1"),
        (format!("{POD}data:\n  a: &a |\n    {{{{ .Name }}}}\n  b:\n    |\n    {{{{ end }}}}\n"), "Pod/a@1"),
        (list(&format!("{ITEM}{}{ITEM}", prefixed("  ", folded))), "Pod/a@3 Pod/a@9"),
        (list(&format!("{}{ITEM}- kind: [\n", ITEM.replace(": a", ": {{ a }}"))), "Template@3 Pod/a@6 Broken@9"),
        (POD.replace("name: a", "name: # why\n    a"), "Pod/a@1"),
        (format!("{POD}--- {JSON}\n"), "Pod/a@1 Pod/a@5"),
    ]);
}

#[test]
fn reads_a_folder_notes_what_it_skips_and_refuses_too_much() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let outcome = || strictly(read(&[folder.path().into()]));
    for name in ["a.yaml", "sub/b.LOG", ".ci/a.yaml", ".git/a.yaml", "c.png", "d.tgz", "e", "f"] {
        write(name, POD);
    }
    write("sub/core.log", "\0");
    write("sub/guide.md", &format!("{POD}spec:\n  ...\n  nodeName: a\n"));
    let notes = outcome().unwrap().join("\n").replace(folder.path().to_str().unwrap(), "");
    let places = notes.replace('\\', "/");
    let places: Vec<_> = places.lines().map(|note| note.split(": ").next().unwrap()).collect();
    assert_eq!(
        places,
        ["/.ci", "/c.png, /d.tgz, /e and 1 more", "/sub/core.log:1", "/sub/guide.md:7"]
    );

    write("packed.yaml", "\0");
    assert!(outcome().unwrap_err().contains("packed.yaml:1: this is not text"));
    fs::File::create(folder.path().join("huge.json")).unwrap().set_len(MAX_BYTES).unwrap();
    assert!(outcome().unwrap_err().contains("huge.json: the input is over the limit of 1 GiB"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_jumble_panics_or_leaves_the_files_lines(scraps in prop::collection::vec(prop::sample::select(vec![
        POD, JSON, ITEM, EVENT, "\n", " ", "\t", "> ", "é", "\\", "\"", "{", "}", "[", "]", ",", ":", "- ", "---\n", "12 ",
        "items:\n", "\"items\": [", "kind: List\n", "\"kind\": \"List\"", "a:\n", "{{ a }}", "Annotations:", "```",
    ]), 0..24)) {
        let text = format!("a\n{}", scraps.concat());
        for piece in outline(&*text, true).unwrap().split(' ') {
            let line: usize = piece.rsplit('@').next().unwrap().parse().unwrap();
            prop_assert!((1..=text.lines().count() + 1).contains(&line), "{}", piece);
        }
    }
}
