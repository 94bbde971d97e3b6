# Every target sets up what it needs in .venv. A sourced ROS 2 is used; with none, ROS comes from wheels.
PYTHON ?= python3
# gpu-cu12 for an NVIDIA driver older than 580.
GPU_EXTRA ?= gpu
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
DRIVE := out/simulated_drive
LOOPBACK := ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST ROS_LOCALHOST_ONLY=1
OPEN3D_LIBRARIES := libegl1 libgl1 libidn2-0 libusb-1.0-0

.PHONY: demo live test lint bench gpu-check

demo: $(DRIVE)
	@echo "A simulated street drive, through the pipeline:"
	@$(BIN)/gbnet run $(DRIVE) --out out/demo --overwrite --set frames.fixed=odom

live: $(DRIVE) .venv/.ros
	@$(LOOPBACK) $(BIN)/python tools/live_demo.py $(DRIVE)

test: lint
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.ros
	$(PIP) -e '.[bench]'
	$(BIN)/gbnet bench --out out/bench --overwrite

gpu-check: .venv/.runtime
	@nvidia-smi -L || { echo "make gpu-check needs an NVIDIA GPU and its driver"; exit 1; }
	$(PIP) -e '.[train,$(GPU_EXTRA)]'
	$(BIN)/python benchmarks/gpu_check.py

$(DRIVE): | .venv/.runtime
	rm -rf $@.partial
	$(BIN)/python -m gbnet_training.simulation $@.partial/drive
	mv $@.partial/drive $@ && rmdir $@.partial

.venv/.runtime: setup.py
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) .venv
	touch .venv/COLCON_IGNORE
ifdef ROS_DISTRO
	$(PIP) --upgrade pip
endif
	$(PIP) -e . $(if $(filter humble jazzy kilted,$(ROS_DISTRO)),'numpy<2')
	touch $@

.venv/.ros: .venv/.runtime requirements-ros.txt
ifndef ROS_DISTRO
	$(PIP) -r requirements-ros.txt
	$(BIN)/python tools/build_interfaces.py
endif
	touch $@

.venv/.dev: .venv/.ros requirements-dev.txt
	$(PIP) -r requirements-dev.txt
	@$(BIN)/python -c 'import open3d' 2>/dev/null || { apt-get update -qq && apt-get install -qq -y $(OPEN3D_LIBRARIES) >/dev/null; } \
		|| echo "The room simulator's tests will skip until you install $(OPEN3D_LIBRARIES)"
ifndef ROS_DISTRO
	$(BIN)/python tools/build_interfaces.py test/ros/interfaces/* autoware_perception_msgs moveit_msgs point_cloud_interfaces
endif
	touch $@
