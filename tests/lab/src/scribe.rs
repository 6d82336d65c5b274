//! Pods that flush each write and then say so, as a database does. What they say, and what reaches
//! their disk, can be read even while their node is cut off.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::objects::{Object, name_of};
use crate::space::Space;
use crate::wait::{eventually, until};
use crate::writer::{Log, logging};
use crate::{api, lab};

/// Twice a second it overwrites a block of its own, and adds to the log that all share. Lines are
/// padded so that none spans two blocks, of which only one might be stored.
const SCRIPT: &str = r#"
put() { printf '%-127s\n' "$1" | dd of=$2 conv=notrunc,fsync status=none $3; }
trap exit TERM
while :; do
  COUNT=$((COUNT + 1)); line="$POD $HOSTNAME $NODE $COUNT"
  put "beat $POD $COUNT" $LOGS.$POD
  if put "$line" $LOGS oflag=append; then echo "flushed $line"; else echo "failed $line"; fi
  sleep 0.5
done
"#;

/// It writes to the claim of its own name.
pub fn scribe(name: &str) -> Object {
    logging(name, &[name], SCRIPT).spec(json!({"terminationGracePeriodSeconds": 2}))
}

/// One run of one such pod.
pub struct Scribe {
    /// The name of its workload and of its claim.
    pub app: String,
    pub pod: Value,
    volume: String,
    /// Kept open, since a kubelet deletes it with the pod.
    output: File,
}

impl Scribe {
    /// Waits until the one pod of this app has flushed a write.
    #[track_caller]
    pub fn of(space: &Space, app: &str) -> Self {
        Self::first(space, app, |_| true)
    }

    /// The same, for the pod that takes this one's place.
    #[track_caller]
    pub fn await_successor(&self, space: &Space) -> Self {
        Self::first(space, &self.app, |pod| pod["metadata"]["uid"] != self.uid())
    }

    #[track_caller]
    fn first(space: &Space, app: &str, is_wanted: impl Fn(&Value) -> bool) -> Self {
        let pod = eventually(&format!("a pod of {app} to run"), || {
            let pods = space.list("Pod", &format!("app={app}"));
            pods.into_iter().find(|it| api::is_ready(it) && is_wanted(it))
        });
        let [node, uid] = [&pod["spec"]["nodeName"], &pod["metadata"]["uid"]].map(text);
        let run = &pod["status"]["containerStatuses"][0]["restartCount"];
        let path =
            format!("logs/{node}/pods/{}_{}_{uid}/main/{run}.log", space.name, name_of(&pod));
        let output = File::open(lab::file(&path)).unwrap();
        let scribe = Self { app: app.into(), volume: space.volume_id(app), pod, output };
        until(&format!("{app} to write"), || !scribe.flushed().is_empty());
        scribe
    }

    pub fn name(&self) -> &str {
        name_of(&self.pod)
    }

    pub fn uid(&self) -> &str {
        text(&self.pod["metadata"]["uid"])
    }

    pub fn node(&self) -> &str {
        text(&self.pod["spec"]["nodeName"])
    }

    /// The lines of which it was told that they are on the disk.
    pub fn flushed(&self) -> Vec<String> {
        self.said("flushed")
    }

    pub fn failures(&self) -> usize {
        self.said("failed").len()
    }

    /// The number of its last write that has reached the disk, read past every mount.
    pub fn last_on_disk(&self) -> u64 {
        let start = format!("beat {} ", self.uid());
        let blocks = lab::cloud().blocks_starting_with(&self.volume, start.as_bytes()).unwrap();
        let number = |block: &Vec<u8>| {
            String::from_utf8_lossy(&block[start.len()..]).split(' ').next()?.parse().ok()
        };
        blocks.iter().filter_map(number).max().unwrap()
    }

    /// Asserts that its volume has all that these earlier pods flushed, and that no two pods wrote
    /// by turns. Returns how many lines they flushed.
    #[track_caller]
    pub fn check_inheritance<'a>(
        &self,
        space: &Space,
        earlier: impl IntoIterator<Item = &'a Self>,
    ) -> usize {
        let promised = earlier.into_iter().flat_map(Self::flushed).collect_vec();
        let read = space.exec(self.name(), &format!("cat /{}/log", self.app));
        assert!(read.is_ok, "{}", read.stderr);
        let stored: BTreeSet<_> = read.stdout.lines().map(str::trim_end).collect();
        let lost = promised.iter().filter(|it| !stored.contains(it.as_str())).collect_vec();
        assert!(lost.is_empty(), "{} has lost {lost:?}", self.app);
        let log = Log::parse(&read.stdout);
        assert!(!log.has_overlap() && log.0.last().unwrap().pod == self.name(), "{log:#?}");
        promised.len()
    }

    fn said(&self, word: &str) -> Vec<String> {
        let (mut file, start) = (&self.output, format!(" stdout F {word} "));
        file.rewind().unwrap();
        let all = io::read_to_string(file).unwrap();
        let lines = all.split_inclusive('\n').filter_map(|it| it.strip_suffix('\n'));
        lines.filter_map(|it| Some(it.split_once(&start)?.1.into())).collect()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
