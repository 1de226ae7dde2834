# The TACoS paper's settings for MoS2. They need a GPU.
crop_px: 518
batch: 4
input: rgb
backbone_rate: 0.025
objective: {uwsd: 5, ter: 1, ter_distance: l1, region: 0.0025, boundary: 0.00025, low_tree: features, low_sigma: 0.1, high_sigma: 1}
augmentation:
  zoom: [0.8, 1.2]
  quarter_turns: false
  jitter_chance: 0.8
  brightness: 0.2
  contrast: 0.2
  saturation: 0.2
  hue: 0.1
  grey_chance: 0.05
  blur_chance: 0.2
  blur_px: [0.1, 2.0]
schedule:
  steps: 25100  # 50 epochs of the paper's 2,007 pictures; a lab's few need far fewer (--steps).
  learning_rate: 0.0002
  weight_decay: 0.01
  warmup_share: 0
  decay_power: 0.9
