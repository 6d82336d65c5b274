use mountguard_fixtures::objects::{Json, after_base};

use crate::{ClusterView, Consumer};

pub(crate) fn cluster(objects: &[Json]) -> ClusterView {
    let mut cluster = ClusterView::default();
    after_base(objects).for_each(|object| cluster.apply(object.object()));
    cluster
}

pub(crate) fn consumer(pod: &Json) -> Consumer {
    Consumer::new(&pod.parse())
}
