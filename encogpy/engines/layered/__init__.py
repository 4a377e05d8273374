"""Engines that go layer by layer on tiled products, for networks too wide to fuse."""
