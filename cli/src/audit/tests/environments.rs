use super::*;

fn web(spec: &str) -> String {
    workload("Deployment", "web", &format!("selector: {{}}, {spec}"), "")
}

fn safe() -> String {
    web("strategy: {type: Recreate},")
}

fn patch(kind: &str, name: &str, spec: &str) -> String {
    format!("kind: {kind}\nmetadata: {{name: {name}}}\n{spec}")
}

#[test]
#[rustfmt::skip]
fn each_definition_is_judged_with_those_nearest_to_it() {
    let (once, many, two) = (|| claim("ReadWriteOnce"), || claim("ReadWriteMany"), || web("replicas: 2,"));
    let base = |web: String, claim: String| vec![("base/web", web), ("base/claim", claim)];
    let scaled = || patch("Deployment", "web", "spec: {replicas: 3}");
    let backup = || workload("Job", "backup", "", "");
    for (files, expected) in [
        (vec![("a/web", two()), ("a/claim", once()), ("b/web", safe()), ("b/claim", once())], "deployment/web will-hang at a/web:1"),
        (vec![("a/web", two()), ("b/web", two()), ("claim", once())], "deployment/web will-hang at a/web:1, deployment/web will-hang at b/web:1"),
        (vec![("a/web", two()), ("a/claim", many()), ("b/web", safe()), ("b/claim", once())], ""),
        (vec![("web", two()), ("a/claim", once()), ("b/claim", many())], "deployment/web will-hang"),
        (vec![("a/web", safe()), ("a/claim", many()), ("a/backup", backup()), ("b/web", safe()), ("b/claim", once())], ""),
        (vec![("a/web", safe()), ("a/claim", once()), ("a/backup", backup()), ("b/web", safe()), ("b/claim", many())], "job/backup rejected"),
        (vec![("all", [many(), two(), once(), safe()].join("\n---\n"))], ""),
        (vec![("all", [once(), two(), many(), safe()].join("\n---\n"))], "deployment/web will-hang at all:7"),
        ([base(safe(), once()), vec![("prod/scale", scaled())]].concat(), "deployment/web will-hang at prod/scale:1"),
        ([base(safe(), once()), vec![("prod/scale", scaled()), ("prod/claim", many())]].concat(), ""),
        ([base(two(), once()), vec![("prod/size", patch("PersistentVolumeClaim", "data", "spec: {resources: {}}"))]].concat(), "deployment/web will-hang"),
        ([base(safe(), once()), vec![("prod/labels", patch("Deployment", "web", ""))]].concat(), ""),
        ([base(safe(), once()), vec![("prod/scale", scaled().replace("3}", "3, template: {spec: {volumes: [{name: data, $patch: delete}]}}}"))]].concat(), ""),
        ([base(safe(), once()), vec![("base/hpa", patch("HorizontalPodAutoscaler", "h", "spec: {maxReplicas: 4, scaleTargetRef: {kind: Deployment, name: web}}"))]].concat(), "deployment/web will-hang at base/hpa:1"),
    ] {
        let reversed: Vec<_> = files.iter().rev().cloned().collect();
        for files in [files, reversed] {
            assert_eq!(summary(report("", &files)), expected, "{files:#?}");
        }
    }
}

#[test]
fn overlapping_dumps_are_one_cluster() {
    let dump = [claim("ReadWriteOnce"), web("")]
        .join("\n---\n")
        .replace("{name: web}", "{name: web, uid: u}");
    let report = report("", &[("monday", dump.clone()), ("tuesday", dump)]);
    assert_eq!((report.checked, summary(report).as_str()), (1, "deployment/web will-hang"));
}
