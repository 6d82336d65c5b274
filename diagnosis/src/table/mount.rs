//! Mounting the volume on the node.

use mountguard_model::Harm;

use super::common::{
    DESCRIBE_PLUGIN, MOVE_POD, READ_CONTROLLER, READ_KERNEL_LOG, READ_PLUGIN, causes, exact,
    likely, vague,
};
use super::wrong_device::{REBUILD_LINKS, SNAPSHOT, UNMOUNT};
use crate::facts::Circumstance::{ControllerIsDown, FromController, IsXfs, PluginIsDown};
use crate::facts::Fact;
use crate::fix::step;
use crate::phase::MOUNT;

causes! {
    DRIVER_NOT_REGISTERED = "csi-driver-not-registered" {
        summary: "The volume's CSI driver is not running on the node, or has not registered with its kubelet.",
        waiting: Maybe,
        wordings: [
            exact(r"not found in the list of registered csi drivers|csinode [^:]* does not contain driver|has no nodeid annotation
                |csinodes?(\.storage\.k8s\.io)? <q> not found|driver [^:]* (is )?not (registered|found on node)"),
            likely(r"csi[\w.-]*\.sock: connect: (connection refused|no such file)").within(MOUNT),
        ],
        fix: [
            step("See which drivers the node has. A new node needs a minute.").run("kubectl describe csinode {node}"),
            READ_PLUGIN,
            DESCRIBE_PLUGIN,
            step("If there is no such pod, install the driver or let its DaemonSet tolerate the node's taints. If it runs, its kubelet directory must be the kubelet's real --root-dir."),
        ],
    }

    OPERATION_IN_PROGRESS = "csi-operation-in-progress" {
        summary: "An earlier call for this volume still hangs in the driver, so it refuses each retry.",
        waiting: Maybe,
        wordings: [
            exact("an operation with the given [^:]*(already exists|already in progress)|operation [^:.]*already (in progress|exists) for (the )?volume")
                .note("the cause is whatever the first call is waiting for"),
            likely("code = aborted desc = [^:]*(in progress|pending|in-?flight|already being|ongoing|already exists|lock)"),
        ],
        fix: [
            step("Find the first call, which never returned. Most often the driver cannot reach the storage or its API.")
                .run("kubectl mountguard calls --volume {volume}"),
            READ_PLUGIN.unless(&[FromController, PluginIsDown]),
            READ_CONTROLLER.given(&[FromController]).unless(&[ControllerIsDown]),
            step("Restart the pod that has the first call, which drops it.")
                .only_if("what it waited for is repaired, and it is not running mkfs or fsck"),
        ],
    }

    WRONG_DEVICE = "wrong-device" {
        summary: "The device that was found for this volume belongs to another one.",
        waiting: No,
        wordings: [
            exact(r"because it claims to be|mounted from the wrong disk|wrong (block )?device|stale (by-id )?(sym)?link|mismatched serial|device (identity )?mismatch
                |(serial|wwid|wwn)( number)?[^:.]* (mismatch|does not match|doesn't match|did not match)|symlink /dev/[^:]*by-id[^:]*: file exists|(points|resolves) to (a different|another) (device|volume|disk)"),
        ],
        fix: [
            step("If the pod runs, stop it now, since it may be writing to another volume's disk. Keep its replacement off the node.")
                .run("kubectl cordon {node} && kubectl -n {namespace} delete pod {pod}")
                .disrupts(),
            SNAPSHOT,
            UNMOUNT,
            REBUILD_LINKS,
        ],
    }

    MOUNT_HELPER_MISSING = "mount-helper-missing" {
        summary: "The node lacks the program or kernel module that mounts this kind of volume.",
        waiting: No,
        wordings: [
            exact("you might need a /sbin/mount|rpc.statd is not running|mount program didn't pass remote address").unless("-t (ext[234]|xfs|btrfs)"),
            exact("missing codepage or helper program").within("-t (nfs|cifs|glusterfs|ceph|efs|lustre)|superblock on (//|[\\w.-]+:/)"),
            exact(r"unknown filesystem type '(nfs|cifs|smb|glusterfs|ceph|efs|lustre|fuse|aznfs|xfs|btrfs|zfs)|modprobe:? [^:]*(not found|failed)|module [\w-]+ not found in directory|(multipathd|iscsid) is not running
                |(mount\.\w+|iscsiadm|rbd|nvme|mkfs\.\w+|multipath|cryptsetup)'?:? (command not found|not found|no such file or directory$)|mount\.nfs4?: no such device")
                .unless("image|pool|notfound desc"),
            likely("executable file not found in|no such file or directory.*iscsiadm").within(MOUNT),
        ],
        fix: [
            step("Install the client in the node's image: nfs-common or nfs-utils, cifs-utils, ceph-common, glusterfs-client or open-iscsi. The volume itself needs no repair."),
        ],
    }

    NFS_ACCESS_DENIED = "nfs-access-denied" {
        summary: "The NFS server refuses this node.",
        waiting: No,
        wordings: [
            exact(r"access denied by server|mount\.nfs4?: (operation not permitted|permission denied|access denied)"),
            likely("permission denied|not authorized").within("-t (nfs|efs)|mount.nfs"),
        ],
        fix: [
            step("Check that the path is exported to the node's address, and not only to the pod network.").run("showmount -e {server}"),
            step("Check the NFS version. An inline volume takes no options, so set nfsvers in a PersistentVolume's mountOptions. On EFS, check the file system policy."),
        ],
    }

    FILESYSTEM_CORRUPT = "filesystem-corrupt" {
        summary: "The file system has damage that the automatic check will not repair.",
        waiting: No,
        wordings: [
            exact("found errors on device|unexpected inconsistency|run fsck manually|structure needs cleaning|metadata (corruption|crc error)|corruption (of in-memory data )?detected
                |run xfs_repair|contains a file system with errors|log mount/recovery failed|ext4-fs error|group descriptors corrupted")
                .unless("is in use|cannot continue, aborting"),
        ],
        fix: [
            step("Stop the workload, snapshot the disk, and attach it to a machine on which to repair it."),
            step("Repair it there.").destroy(Harm::RepairFileSystem, Fact::Node, "e2fsck -f DEVICE").unless(&[IsXfs]),
            step("Repair it there. Its -L discards the log, and is the last resort.")
                .destroy(Harm::RepairFileSystem, Fact::Node, "xfs_repair DEVICE")
                .given(&[IsXfs]),
        ],
    }

    DEVICE_BUSY = "device-busy" {
        summary: "Something else on the node has the device open.",
        waiting: No,
        wordings: [
            exact(r"already mounted or [^:]*busy|mount point busy|apparently in use by the system|/dev/[\w./-]+ (\(aka[^)]*\) )?is (still )?in use|is already mounted on"),
            likely("resource busy|(target|device) is busy|already mounted").unless("cgroup"),
        ],
        fix: [
            step("See what sits on the device. Most often it is multipathd, which needs a blacklist entry for these disks. Else it is a mount left by an earlier pod.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host lsblk"),
            MOVE_POD,
        ],
    }

    BAD_SUPERBLOCK = "bad-superblock" {
        summary: "The kernel refused to mount the device as this file system. That need not mean damage.",
        waiting: No,
        wordings: [
            exact("has duplicate uuid"),
            likely("bad superblock|wrong fs type|can't read superblock|bad magic number in super-?block|unknown filesystem type|it already contains [^.]*mount error"),
        ],
        fix: [
            READ_KERNEL_LOG,
            step("\"duplicate UUID\" means an XFS clone beside its original: add nouuid to mountOptions. Else check fsType, the mount options, and that the kernel is not older than the file system."),
            step("Repair nothing on this evidence. If the kernel reports damage, pass its log with -f."),
        ],
    }

    DEVICE_NOT_FOUND = "device-not-found" {
        summary: "The volume counts as attached, but its device has not appeared on the node.",
        waiting: Maybe,
        wordings: [
            exact(r"(failed to|unable to|could not|cannot|can't|couldn't) (find|get|discover|locate) (the |attached |block |any )?(device|disk on lun|disk by lun|aws disk|gce pd|path of volume)
                |no device path|device not found|error verifying gce pd|error when getting device path|finddiskbylun|special device /dev/[^:]* does not exist
                |device (path )?<id> (was )?(not found|not ready|does not exist|did not (show up|appear))|nvme path <q> not found|devicepath is empty|could not attach disk: timeout
                |(could not|failed to) find attached \w* (disk|volume|pd)|failed to get any path for iscsi|no (fc|iscsi|scsi) (disk|device) found|(failed|unable) to find (the )?(multipath|nvme|scsi|iscsi) device"),
            likely(r"(timeout|timed out) waiting for (the )?(device|disk|/dev)|/dev/[\w./-]+'?:? (no such file or directory|does not exist|not found|is not a (valid )?block device)
                |no (such )?(block )?devices? (found|exists?)|disk:? [^:]* not attached to node|no such device or address|can't open blockdev
                |not found[^/]*/dev/(disk|mapper)/|has(n't| not) been attached yet|waiting for mount paths|device[^.:]* (did not|didn't|failed to|never) (appear|show up)|(could not|failed to|unable to) (find|locate) (the )?(disk|lun)")
                .within(MOUNT),
        ],
        fix: [
            step("Check at the storage provider that the disk is attached to this very machine, and see whether the node has it.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host lsblk -o +SERIAL"),
            step("If it is there, udev has not made its link. If it is not, attach it afresh on another node."),
            MOVE_POD,
        ],
    }

    CALL_TIMEOUT = "csi-call-timeout" {
        summary: "The driver took longer over the mount than the kubelet waits.",
        waiting: Maybe,
        wordings: [
            likely("code = (deadlineexceeded|canceled)").within(MOUNT).unless("failed to sync|fetch token"),
            vague("context deadline exceeded|timeout after|time out")
                .within(r"mountvolume\.(mountdevice|setup)|mapvolume|nodestage|nodepublish")
                .unless("failed to sync|fetch token|kube-api-access|dial tcp"),
            vague("code = deadlineexceeded").unless("sandbox|container|image|attach|provision|runtime|listvolumes"),
        ],
        fix: [
            step("See which call is slow. A driver may be formatting, checking or changing the owner of a large volume, or may be unable to reach the storage.")
                .run("kubectl mountguard calls --volume {volume}"),
            READ_PLUGIN,
            DESCRIBE_PLUGIN,
        ],
    }
}
