"""Probe the operating system, the host's memory, and the variables, folder and shell of this run."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping

from ...model.machine import System
from ...model.moment import FIX_FOLDERS, NCCL_SETTINGS, Host, Moment
from ..files import list_dir, read_text, under, which

_CPUS = {"amd64": "x86_64", "arm64": "aarch64"}

# By cgroup version: the limit, the usage, and the field of memory.stat for the page cache, which can be reclaimed.
_CGROUP_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache")
_CGROUP_V2 = ("memory.max", "memory.current", "file")

# Reports get pasted in public, so only what is named here is ever recorded.
_NAMES = """
    LD_LIBRARY_PATH LD_PRELOAD LIBRARY_PATH CPATH PYTHONPATH PYTHONNOUSERSITE VIRTUAL_ENV
    CONDA_PREFIX CONDA_EXE MAMBA_EXE
    NVIDIA_VISIBLE_DEVICES NVIDIA_DRIVER_CAPABILITIES CUDAHOSTCXX CUDACXX CUDNN_HOME CUDNN_PATH
    CC CXX FORCE_CUDA MAX_JOBS MMCV_WITH_OPS BNB_CUDA_VERSION DS_SKIP_CUDA_CHECK DS_ACCELERATOR
    TRITON_PTXAS_PATH TRITON_PTXAS_BLACKWELL_PATH TRITON_LIBCUDA_PATH TRITON_CACHE_DIR TRITON_INTERPRET
    TORCHINDUCTOR_CACHE_DIR TORCH_EXTENSIONS_DIR TORCH_COMPILE_DISABLE TORCHDYNAMO_DISABLE
    TORCH_CUDA_ARCH_LIST TORCH_DONT_CHECK_COMPILER_ABI PYTORCH_NVCC
    PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF PYTORCH_NO_CUDA_MEMORY_CACHING
    XLA_FLAGS XLA_CLIENT_MEM_FRACTION JAX_PLATFORMS JAX_PLATFORM_NAME JAX_SKIP_CUDA_CONSTRAINTS_CHECK
    TF_FORCE_GPU_ALLOW_GROWTH TF_GPU_ALLOCATOR
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION USE_TF USE_TORCH TF_USE_LEGACY_KERAS TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD
    FLAGS_allocator_strategy FLAGS_fraction_of_gpu_memory_to_use FLAGS_initial_gpu_memory_in_mb FLAGS_selected_gpus
    LOCAL_RANK
    SLURM_JOB_ID SLURM_JOB_NUM_NODES SLURM_GPUS SLURM_GPUS_ON_NODE SLURM_JOB_GPUS SLURM_STEP_GPUS
    COLAB_GPU COLAB_RELEASE_TAG KAGGLE_KERNEL_RUN_TYPE
"""
_PREFIXES = ("CUDA_", "NVCC_", "XLA_PYTHON_CLIENT_")
_PRESENCE_ONLY = ("MODULEPATH", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "_CONDOR_SLOT")
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL", "COOKIE", "URL", "PROXY")
_SHELLS = {"fish": "fish", "csh": "csh", "tcsh": "csh", "pwsh": "powershell", "bash": "posix", "zsh": "posix"}


def os_name() -> str:
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)


def probe(variables: Mapping[str, str], root: str = "/") -> System:
    if sys.platform == "win32":
        cpu = variables.get("PROCESSOR_ARCHITECTURE", "").lower()
        name = "Windows {}.{}.{}".format(*sys.getwindowsversion()[:3])
        return System("windows", _CPUS.get(cpu, cpu), name, hostname=variables.get("COMPUTERNAME", ""))
    uname = os.uname()
    system = System(os_name(), _CPUS.get(uname.machine, uname.machine), hostname=uname.nodename)
    if system.os == "macos":
        plist = read_text(under(root, "/System/Library/CoreServices/SystemVersion.plist")) or ""
        match = re.search(r"<key>ProductVersion</key>\s*<string>([\d.]+)", plist)
        return system._replace(name="macOS " + match.group(1) if match else "macOS")
    return system._replace(
        glibc=_glibc(),
        container=_container(variables, root),
        wsl="microsoft" in (read_text(under(root, "/proc/sys/kernel/osrelease")) or "").lower()
        or os.path.exists(under(root, "/dev/dxg")),
        jetson=_l4t_release(root),
    )


def with_distribution(system: System, root: str = "/") -> System:
    """Name the Linux distribution. It is a step of its own because importing ``distro`` is a sixth of a check."""
    if system.os != "linux" or system.name:
        return system
    name, family = _distribution(root)
    return system._replace(name=name or "Linux", family=family)


def _distribution(root: str) -> tuple[str, str]:
    try:
        import distro

        # Left to itself, it would run lsb_release and uname.
        options = {} if root == "/" else {"root_dir": root}
        found = distro.LinuxDistribution(include_lsb=False, include_uname=False, **options)  # type: ignore[arg-type]
        return found.name(pretty=True), found.id()
    except (ImportError, AttributeError, TypeError, OSError, ValueError):  # absent, too old, or an odd release file
        release = read_text(under(root, "/etc/os-release")) or ""
        fields = dict(re.findall(r"""^(\w+)=["']?(.*?)["']?$""", release, re.M))
        return fields.get("PRETTY_NAME", ""), fields.get("ID", "")


def _glibc() -> str:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    except (OSError, ValueError):  # musl
        return ""


def _container(variables: Mapping[str, str], root: str) -> str:
    def exists(path: str) -> bool:
        return os.path.exists(under(root, path))

    if "APPTAINER_CONTAINER" in variables or "SINGULARITY_CONTAINER" in variables or exists("/.singularity.d"):
        return "apptainer"
    groups = read_text(under(root, "/proc/1/cgroup")) or ""
    if "KUBERNETES_SERVICE_HOST" in variables or "kubepods" in groups:
        return "kubernetes"
    if exists("/run/.containerenv"):
        return "podman"
    if exists("/.dockerenv") or "/docker" in groups:
        return "docker"
    manager = variables.get("container") or (read_text(under(root, "/run/systemd/container")) or "").strip()
    if manager not in ("", "wsl") or "ENROOT_PID" in variables or "/lxc" in groups or _runs_on_overlay(root):
        return "other"
    return ""


def with_engine(system: System, variables: Mapping[str, str], root: str = "/") -> System:
    """Add what would start containers on this host. A docker client alone may speak to another machine."""
    if system.os != "linux" or system.container or system.wsl:
        return system
    daemons = {"PATH": variables.get("PATH", "") + ":" + under(root, "/usr/sbin")}
    engine = "docker" if which("dockerd", daemons) else "podman" if which("podman", variables) else ""
    if not engine:
        return system
    search = {"PATH": variables.get("PATH", "") + ":" + under(root, "/usr/local/nvidia/toolkit")}  # the GPU Operator's
    programs = any(which(name, search) for name in ("nvidia-container-runtime-hook", "nvidia-ctk"))
    specs = any("nvidia" in name for folder in ("/etc/cdi", "/var/run/cdi") for name in list_dir(under(root, folder)))
    packed = os.path.isdir(under(root, "/snap/docker"))  # that package brings its own
    return system._replace(engine=engine, container_toolkit=None if packed else programs or specs)


def _runs_on_overlay(root: str) -> bool:
    """containerd and BuildKit leave no marker, but their root is an overlay of image layers."""
    mounts = read_text(under(root, "/proc/self/mounts"), 1 << 14) or ""
    return any(line.startswith("overlay / overlay ") and "/snapshots/" in line for line in mounts.splitlines())


def _l4t_release(root: str) -> str:
    banner = read_text(under(root, "/etc/nv_tegra_release"))
    match = re.search(r"R(\d+)\b.*?REVISION:\s*(\d+)", banner) if banner else None
    return ".".join(match.groups()) if match else ""


def host_memory(root: str = "/") -> Host:
    if sys.platform == "win32":
        return Host(available=_uncommitted())
    meminfo = read_text(under(root, "/proc/meminfo")) or ""
    ram, swap = _field(meminfo, "MemAvailable:"), (_field(meminfo, "SwapFree:") or 0) << 10
    host = Host()
    if ram is not None:
        bounds = [(room + swap, limit) for room, limit in _limits(root, (_field(meminfo, "MemTotal:") or 0) << 10)]
        host = Host(*min([((ram << 10) + swap, None), *bounds], key=lambda bound: bound[0]))
    host = host._replace(address_space=soft_limit("Max address space", root))
    try:
        shm = os.statvfs(under(root, "/dev/shm"))
    except OSError:
        return host
    if not shm.f_blocks:  # mounted with no bound
        return host
    return host._replace(shm_size=shm.f_blocks * shm.f_frsize, shm_free=shm.f_bavail * shm.f_frsize)


def soft_limit(name: str, root: str = "/") -> int | None:
    """One of this process's limits, by its name in /proc. None for unlimited."""
    return _field(read_text(under(root, "/proc/self/limits")) or "", name)


def _limits(root: str, total: int) -> Iterator[tuple[int, int]]:
    """The room left and the limit, of each cgroup around this process that allows less than the machine has."""
    for line in (read_text(under(root, "/proc/self/cgroup")) or "").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "memory" not in controllers.split(","):
            continue
        limit_file, usage_file, cache = _CGROUP_V1 if controllers else _CGROUP_V2
        parts = path.rstrip("/").split("/")
        for depth in range(len(parts), 0, -1):
            folder = under(root, "/sys/fs/cgroup/memory" if controllers else "/sys/fs/cgroup") + "/".join(parts[:depth])
            limit = _field(read_text(f"{folder}/{limit_file}") or "", "")
            if limit is not None and limit < total:
                usage = _field(read_text(f"{folder}/{usage_file}") or "", "") or 0
                reclaimable = _field(read_text(f"{folder}/memory.stat") or "", cache + " ") or 0
                yield max(0, min(limit, limit - usage + reclaimable)), limit


def _field(content: str, name: str) -> int | None:
    """The number after a name at the start of a line."""
    words = ("\n" + content).partition("\n" + name)[2].split(None, 1)
    return int(words[0]) if words and words[0].isdecimal() else None


def _uncommitted() -> int | None:
    if sys.platform != "win32":
        return None
    import ctypes

    status = (ctypes.c_ulonglong * 8)(64)  # MEMORYSTATUSEX: its size, RAM in all and free, commit in all and free
    return int(status[4]) if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else None


def moment(variables: Mapping[str, str], folder: str) -> Moment:
    home = variables.get("USERPROFILE" if sys.platform == "win32" else "HOME") or os.path.expanduser("~")
    user = variables.get("USER") or variables.get("LOGNAME") or variables.get("USERNAME") or account()
    home = "" if home == "~" else home
    return Moment(
        _relevant(variables),
        folder,
        home,
        user,
        _shell(variables),
        occupied=_occupied(home),
        launcher=launcher(variables),
    )


def launcher(variables: Mapping[str, str]) -> tuple[str, ...]:
    """The words that start this envcheck again: by name where PATH leads to it, and else by its whole path."""
    started = (getattr(sys, "argv", None) and sys.argv[0]) or ""
    folder, name = os.path.split(started)
    if name in ("envcheck", "envcheck.exe"):
        return (_by_name("envcheck", os.path.abspath(started), variables),)
    if name == "__main__.py" and os.path.basename(folder) == "envcheck" and sys.executable:
        return _by_name("python", sys.executable, variables), "-m", "envcheck"
    return ()


def _by_name(name: str, path: str, variables: Mapping[str, str]) -> str:
    found = which(name, variables)
    return name if found and os.path.dirname(os.path.abspath(found)) == os.path.dirname(path) else path


def activated(variables: Mapping[str, str]) -> str | None:
    """The Python of the activated environment, if ``envcheck`` was called by name and is installed in another one."""
    prefix = variables.get("VIRTUAL_ENV") or variables.get("CONDA_PREFIX")
    if not prefix or os.path.realpath(prefix) == os.path.realpath(sys.prefix) or launcher(variables) != ("envcheck",):
        return None
    python = which("python", variables)
    inside = python and os.path.normcase(python).startswith(os.path.normcase(os.path.join(prefix, "")))
    return python if inside else None


def _occupied(home: str) -> tuple[str, ...] | None:
    try:
        return tuple(sorted(name for name in map(str.lower, os.listdir(home)) if re.fullmatch(FIX_FOLDERS, name)))
    except (OSError, ValueError):
        return None


def _relevant(variables: Mapping[str, str]) -> dict[str, str]:
    names = {*_NAMES.split(), *NCCL_SETTINGS}
    kept = {name: "1" for name in _PRESENCE_ONLY if variables.get(name)}
    for name in names:
        if name in variables:  # by look-up, since Windows ignores the case of a name
            kept[name] = variables[name]
    for name in variables:
        if name.startswith(_PREFIXES) and not any(word in name.upper() for word in _SECRET_WORDS):
            kept[name] = variables[name]
    return dict(sorted(kept.items()))


def account() -> str:
    if sys.platform == "win32":
        return ""
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container that runs under a bare number
        return ""


def _shell(variables: Mapping[str, str]) -> str:
    parent = (read_text(f"/proc/{os.getppid()}/comm") or "").strip()
    # A kernel sets this backend for a cell's !commands; a terminal inside Jupyter or Colab does not have it.
    if "ipykernel" in sys.modules or "backend_inline" in variables.get("MPLBACKEND", ""):
        return "notebook"
    if sys.platform == "win32" and "MSYSTEM" not in variables:
        # cmd exports its prompt, and so does conda's activation under cmd; PowerShell does not.
        return "cmd" if "PROMPT" in variables else "powershell"
    return _SHELLS.get(parent) or _SHELLS.get(os.path.basename(variables.get("SHELL", "")), "posix")
