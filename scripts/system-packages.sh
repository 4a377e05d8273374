#!/bin/sh
# Installs a system package that is missing, where that takes no password. Otherwise it prints the
# line that would. Usage: system-packages.sh venv PYTHON | driver | oclgrind | gcc | clang | rocm | fann
set -u

# Arguments: the package's name for apt, dnf and pacman, and what happens without it.
install_package() {
    if command -v apt-get >/dev/null; then
        refresh="apt-get update -qq" install="apt-get install -y -qq $1"
    elif command -v dnf >/dev/null; then
        refresh=true install="dnf install -y $2"
    elif command -v pacman >/dev/null; then
        refresh=true install="pacman -S --noconfirm $3"
    else
        echo "$4 Install $2 with your package manager, or: conda install -c conda-forge $2" >&2
        return
    fi
    [ "$(id -u)" = 0 ] && elevate="" || elevate="sudo -n"
    if $elevate true 2>/dev/null; then
        echo "Running: $install" >&2
        $elevate $refresh
        $elevate env DEBIAN_FRONTEND=noninteractive $install >/dev/null && return
    fi
    echo "$4 To install it: sudo $install" >&2
}

# A driver counts only if it can train: some list a device and then fail every build.
driver_works() {
    .venv/bin/python -W ignore -c '
import encogpy as eg
trainer = eg.Trainer(eg.FlatNetwork([1, 1]), eg.Dataset([0], [0]))
raise SystemExit(trainer.engine == "numpy")'
}

case "$1" in
    venv) "$2" -c 'import ensurepip' 2>/dev/null ||
        install_package python3-venv python3 python "Python cannot make a virtual environment." ;;
    driver) driver_works ||
        install_package pocl-opencl-icd pocl pocl "No OpenCL driver works, so encogpy will run on NumPy." ;;
    oclgrind) command -v oclgrind >/dev/null ||
        install_package oclgrind oclgrind oclgrind "Without Oclgrind, the simulated GPU tests are skipped." ;;
    gcc) command -v gcc >/dev/null ||
        install_package "gcc libc6-dev" gcc gcc "Without gcc, the tests of the C export are skipped." ;;
    clang) command -v clang >/dev/null ||
        install_package clang clang clang "Without clang, the tensor kernels are compiled only on an NVIDIA GPU." ;;
    rocm) ls -d /usr/lib*/*/amdgcn/bitcode /opt/rocm/amdgcn/bitcode 2>/dev/null | grep -q . ||
        install_package rocm-device-libs rocm-device-libs rocm-device-libs "Without it, no test compiles for AMD." ;;
    fann) .venv/bin/python -c 'import ctypes.util; raise SystemExit(not ctypes.util.find_library("floatfann"))' ||
        install_package libfann-dev fann fann "Without FANN, the tests that run our files in it are skipped." ;;
esac
