//! The socket file that clients dial. It replaces only a dead socket, and removes only its own.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use tokio::net::{UnixListener, UnixStream};

pub(super) struct PublicSocket {
    listener: UnixListener,
    path: PathBuf,
    /// The listener pins this inode, so the number cannot come to mean another file.
    inode: (u64, u64),
}

impl PublicSocket {
    /// Listens on `path` with the mode of the driver's socket, so the same users may connect.
    pub(super) async fn bind(path: &Path, driver_socket: &Path) -> io::Result<Self> {
        let mode = fs::metadata(driver_socket)?.permissions();
        if is_stale(path).await {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        let socket = Self { listener, path: path.to_owned(), inode: inode(path)? };
        fs::set_permissions(path, mode)?;
        Ok(socket)
    }

    pub(super) async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.listener.accept().await?.0)
    }

    pub(super) fn owns_file(&self) -> bool {
        inode(&self.path).is_ok_and(|inode| inode == self.inode)
    }
}

impl Drop for PublicSocket {
    fn drop(&mut self) {
        if self.owns_file() {
            // If this fails, the next `bind` finds a stale socket.
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub(super) fn nobody_listens(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
}

async fn is_stale(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).await.is_err_and(|error| nobody_listens(&error))
}

fn inode(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}
