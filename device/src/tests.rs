use super::*;

fn name_in(context: &[(&str, &'static str)]) -> Option<String> {
    let get = |key: &str| context.iter().find(|(k, _)| *k == key).map(|(_, value)| *value);
    DeviceName::from_publish_context(get).map(|name| name.to_string())
}

#[test]
fn a_publish_context_gives_one_spelling_of_the_name() {
    let cases = [
        ("xvd path -> unchanged", "devicePath", "/dev/xvdaa", Some("/dev/xvdaa")),
        ("sd path -> unchanged", "devicePath", "/dev/sdf", Some("/dev/sdf")),
        ("bare name -> path", "devicePath", "sdf", Some("/dev/sdf")),
        ("path outside /dev -> unchanged", "devicePath", "/lab/sdf", Some("/lab/sdf")),
        ("empty path -> no name", "devicePath", "", None),
        ("only /dev/ -> no name", "devicePath", "/dev/", None),
        ("decimal LUN -> number", "LUN", "0", Some("LUN 0")),
        ("padded LUN -> number", "LUN", " 07", Some("LUN 7")),
        ("SCSI link -> number", "LUN", "/dev/disk/azure/scsi1/lun12", Some("LUN 12")),
        ("by-lun link -> number", "LUN", "/dev/disk/azure/data/by-lun/3", Some("LUN 3")),
        ("negative LUN -> no name", "LUN", "-1", None),
        ("word for a LUN -> no name", "LUN", "three", None),
        ("iSCSI's lun, unique only for its target -> no name", "lun", "0", None),
        ("GCE's context -> no name", "disk-size", "10", None),
    ];
    for (case, key, value, expected) in cases {
        assert_eq!(name_in(&[(key, value)]).as_deref(), expected, "{case}");
    }
}

#[test]
fn an_overlong_path_is_no_name() {
    assert_eq!(DeviceName::from_path(&"x".repeat(MAX_PATH_BYTES + 1)), None);
}

#[test]
fn only_azure_ids_ignore_case() {
    let cases = [
        ("Azure, other case -> same", "/subscriptions/s/disks/a", "/SUBSCRIPTIONS/S/disks/A", true),
        (
            "Azure, other disk -> differ",
            "/subscriptions/s/disks/a",
            "/subscriptions/s/disks/b",
            false,
        ),
        ("other driver, other case -> differ", "pool/a", "pool/A", false),
        ("prefix ends inside a character -> differ", "/subscriptionsé", "/SUBSCRIPTIONSé", false),
    ];
    for (case, a, b, expected) in cases {
        assert_eq!(same_volume(a, b), expected, "{case}");
    }
}

#[test]
fn on_xen_an_sd_name_is_the_xvd_name() {
    for (path, expected) in [
        ("sdf", "/dev/xvdf"),
        ("/dev/sda2", "/dev/xvda2"),
        ("/dev/xvdaa", "/dev/xvdaa"),
        ("/dev/sdcard", "/dev/sdcard"),
        ("/lab/sdf", "/lab/sdf"),
    ] {
        assert_eq!(DeviceName::from_path(path).unwrap().on_xen().to_string(), expected);
    }
}

#[test]
fn only_the_old_families_run_on_xen() {
    let xen = ["t2.micro", "m4.16xlarge", "i3.large", "x1e.xlarge"];
    let others = ["t3.micro", "i3.metal", "i3en.large", "p3dn.24xlarge", "c4-standard-4", "m4", ""];
    assert_eq!(
        (xen.map(is_xen_instance_type), others.map(is_xen_instance_type)),
        ([true; 4], [false; 7])
    );
}
