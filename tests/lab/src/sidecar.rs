//! Asking a sidecar what it has seen.

use mountguard_proto::v1::observer_client::ObserverClient;
use mountguard_proto::v1::{self, Severity};
use tonic::transport::Channel;

use crate::install::{DRIVER, driver_pod};
use crate::lab::RUNTIME;
use crate::process::Process;
use crate::wait::{eventually, until};
use crate::{api, process};

pub struct Sidecar {
    /// Of its API.
    pub address: String,
    client: ObserverClient<Channel>,
    _tunnel: Option<Process>,
}

impl Sidecar {
    pub fn on(node: &str) -> Self {
        Self::tunnel(Some(node), 9811)
    }

    pub fn of_controller() -> Self {
        Self::tunnel(None, 9813)
    }

    fn tunnel(node: Option<&str>, port: u16) -> Self {
        // A pod reads as ready for a while after its sidecar was killed, and a refusal ends kubectl.
        eventually("a tunnel to the sidecar", || {
            let pod = driver_pod(node);
            let pod = api::name_of(&pod);
            let flags = format!("-n {DRIVER} port-forward --address=127.0.0.1 {pod} :{port}");
            let mut tunnel = Process::start("kubectl", flags.split(' '));
            Self::connect(format!("127.0.0.1:{}", tunnel.announced_port()?), Some(tunnel))
        })
    }

    pub fn at(address: &str) -> Self {
        eventually("the sidecar to answer", || Self::connect(address.into(), None))
    }

    fn connect(address: String, tunnel: Option<Process>) -> Option<Self> {
        let mut client =
            RUNTIME.block_on(ObserverClient::connect(format!("http://{address}"))).ok()?;
        RUNTIME.block_on(client.get_info(v1::GetInfoRequest {})).ok()?;
        Some(Self { address, client, _tunnel: tunnel })
    }

    pub fn grpcurl(&self, request: &str, method: &str) -> String {
        process::sh(&format!("grpcurl -plaintext -d '{request}' {} {method}", self.address))
    }

    pub fn info(&self) -> v1::GetInfoResponse {
        RUNTIME.block_on(self.client.clone().get_info(v1::GetInfoRequest {})).unwrap().into_inner()
    }

    /// How many calls it has timed that change a volume.
    pub fn count_calls(&self) -> u64 {
        let stats = RUNTIME.block_on(self.client.clone().get_stats(v1::GetStatsRequest {}));
        let methods = stats.unwrap().into_inner().methods;
        methods.iter().filter(|it| it.method.ends_with("Volume")).map(|it| it.count).sum()
    }

    pub fn calls(&self, volume: &str) -> Vec<v1::Call> {
        let request = v1::ListCallsRequest {
            volume_id: volume.into(),
            lifecycle_only: true,
            ..Default::default()
        };
        RUNTIME.block_on(self.client.clone().list_calls(request)).unwrap().into_inner().calls
    }

    /// Waits for a call with this code. One in flight has none.
    #[track_caller]
    pub fn call(&self, volume: &str, method: &str, code: &str) -> v1::Call {
        eventually(&format!("{method} of {volume} with {code:?}"), || {
            self.calls(volume).into_iter().find(|call| call.method == method && call.code == code)
        })
    }

    pub fn volume(&self, volume: &str) -> Option<v1::GetVolumeResponse> {
        let request = v1::GetVolumeRequest { volume_id: volume.into(), ..Default::default() };
        RUNTIME
            .block_on(self.client.clone().get_volume(request))
            .ok()
            .map(tonic::Response::into_inner)
    }

    /// Active or cleared. An empty `volume` stands for any.
    pub fn findings(&self, volume: &str) -> Vec<v1::Finding> {
        let request = v1::ListFindingsRequest { volume_id: volume.into(), ..Default::default() };
        RUNTIME.block_on(self.client.clone().list_findings(request)).unwrap().into_inner().findings
    }

    #[track_caller]
    pub fn raises(&self, volume: &str, kind: &str, severity: Severity) -> v1::Finding {
        eventually(&format!("{kind} of {volume} to be {severity:?}"), || {
            self.findings(volume)
                .into_iter()
                .find(|it| it.active && it.kind == kind && it.severity() == severity)
        })
    }

    #[track_caller]
    pub fn clears(&self, finding: &v1::Finding) {
        until(&format!("{} to clear", finding.kind), || {
            self.findings("").iter().any(|it| it.id == finding.id && !it.active)
        });
    }
}
