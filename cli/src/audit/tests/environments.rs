use super::*;
use crate::audit::environment;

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
    let whole_looking = |pod: &str| patch("Deployment", "web", &format!("spec: {{replicas: 3, selector: {{}}, template: {{spec: {{{pod}}}}}}}"));
    let assumed = "deployment/web will-hang at prod/web:1, assumed that these are patches, since they lack the volumes of a namesake: prod/web:1";
    let other = || workload("Deployment", "other", "selector: {}, replicas: 2,", "");
    for (files, expected) in [
        ([base(safe(), once()), vec![("prod/web", whole_looking(""))]].concat(), assumed),
        ([base(safe(), once()), vec![("prod/web", whole_looking("volumes: [{name: tmp, emptyDir: {}}]"))]].concat(), assumed),
        ([base(safe(), once()), vec![("dev/web", whole_looking("volumes: [{name: data, emptyDir: {}}]"))]].concat(), ""),
        (vec![("all", [once(), safe(), whole_looking("")].join("\n---\n"))], ""),
        ([base(two(), many()), vec![("prod/claim", once())]].concat(), "deployment/web will-hang"),
        ([base(two(), many()), vec![("prod/claim", once()), ("dev/claim", many()), ("dev/web", safe())]].concat(), "deployment/web will-hang at base/web:1"),
        ([base(two(), many()), vec![("prod/claim", once()), ("prod/one", patch("Deployment", "web", "spec: {replicas: 1, strategy: {type: Recreate}}"))]].concat(), ""),
        (vec![("a/base/web", safe()), ("a/base/claim", many()), ("a/prod/claim", once()), ("b/other", other()), ("b/claim", many())], ""),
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

fn app(number: usize) -> (String, String) {
    let own = workload("Deployment", &format!("w{number}"), "selector: {},", "");
    (format!("app{number}/base/all"), [claim("ReadWriteMany"), own].join("\n---\n"))
}

#[test]
fn work_grows_in_step_with_the_apps_that_each_have_a_claim_of_one_name() {
    let work = |apps| {
        let overlays = (0..apps).map(|it| (format!("app{it}/prod/claim"), claim("ReadWriteOnce")));
        let files = (0..apps).map(app).chain(overlays);
        let sources =
            files.map(|(name, text)| Source::new(name.as_str(), text.as_bytes()).unwrap());
        let mut inventory = manifests::read(&sources.collect::<Vec<_>>(), None).unwrap();
        let found = environment::sort(&inventory.definitions, &mut inventory.unjudged).unwrap();
        assert_eq!(found.sets.iter().filter(|set| set.len() == 2).count(), 2 * apps);
        (found.steps, found.sets.concat().len())
    };
    let (steps, members) = work(20);
    assert_eq!(work(200), (10 * steps, 10 * members));
}

#[test]
fn a_claim_that_could_overlay_any_of_many_apps_gets_a_note() {
    let apps: Vec<_> = (0..9).map(app).collect();
    let files = apps.iter().map(|(name, text)| (name.as_str(), text.clone()));
    let files: Vec<_> = files.chain([("stray", claim("ReadWriteOnce"))]).collect();
    assert_eq!(
        summary(report("", &files)),
        "could not tell which workloads use the claims at: stray:1"
    );
}

#[test]
fn overlapping_dumps_are_one_cluster() {
    let dump = [claim("ReadWriteOnce"), web("")]
        .join("\n---\n")
        .replace("{name: web}", "{name: web, uid: u}");
    let report = report("", &[("monday", dump.clone()), ("tuesday", dump)]);
    assert_eq!((report.checked, summary(report).as_str()), (1, "deployment/web will-hang"));
}
