//! The part of CSI that the lab speaks, generated from `proto/csi.proto`.

#![allow(clippy::pedantic, reason = "generated code")]

tonic::include_proto!("csi.v1");
