//! Redis, the venue and the handler, on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

pub struct Servers {
    pub redis_port: u16,
    children: Vec<Child>,
}

impl Servers {
    pub fn redis_alone(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let redis_port = free_port()?;
        let mut servers = Self { redis_port, children: Vec::new() };
        let mut redis = Command::new("redis-server");
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis_port.to_string()]);
        servers.launch(redis, folder, "Ready to accept")?;
        Ok(servers)
    }

    pub fn start(fixfeed: &str, folder: &Path, flags: &[String]) -> Result<Self> {
        let initialised = Command::new(fixfeed).arg("init").arg(folder).output()?;
        if !initialised.status.success() {
            return Err(String::from_utf8_lossy(&initialised.stderr).into());
        }
        let mut servers = Self::redis_alone(folder)?;
        let (redis_port, venue_port) = (servers.redis_port, free_port()?);
        for file in ["session.cfg", "venue.cfg"].map(|name| folder.join(name)) {
            fs::write(&file, fs::read_to_string(&file)?.replace("9878", &venue_port.to_string()))?;
        }

        let mut venue = Command::new(fixfeed);
        venue.args("sim --app venue --count 0 --fix.session.file venue.cfg".split(' '));
        servers.launch(venue, folder, "running")?;
        let mut handler = Command::new(fixfeed);
        handler.args("run --fix.session.file session.cfg --db.schema.file schema.xml".split(' '));
        handler
            .args("--fix.eventTableMapping.file mapping.json --sink ndjson:rows.ndjson".split(' '));
        handler.arg(format!("--redis.url=redis://127.0.0.1:{redis_port}")).args(flags);
        servers.launch(handler, folder, "the request channel is ready")?;
        Ok(servers)
    }

    fn launch(&mut self, mut command: Command, folder: &Path, ready: &str) -> Result<()> {
        let log = folder.join(format!("{}.out", self.children.len()));
        let output = File::create(&log)?;
        // The user's own handler settings must not point this at a real system.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir(folder).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = self.children.push_mut(command.spawn()?);
        let give_up = Instant::now() + Duration::from_secs(30);
        while !fs::read_to_string(&log)?.contains(ready) {
            if child.try_wait()?.is_some() || Instant::now() > give_up {
                return Err(
                    format!("{command:?} did not start:\n{}", fs::read_to_string(&log)?).into()
                );
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        for child in self.children.iter_mut().rev() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
