# The MaskTerial that comes with flakescope: small, and quick to train.
network:
  pixels: contrast
  window_sides: [128, 192, 256, 384]
  backbone: resnet18
  backbone_options: {channels: [48, 80, 112, 128], stem_type: deep, stem_width: 16, replace_stem_pool: true}
  width: 96
  heads: 4
  encoder_levels: 2
  encoder_layers: 2
  encoder_feedforward: 192
  pyramid_widths: [96, 48, 24]
  norm: batch
  mask_width: 24
  queries: 48
  seeded: true
  decoder_layers: 3
  decoder_feedforward: 256
pretraining:
  schedule: {minutes: 15, learning_rate: 0.002, weight_decay: 0.05, cpu_bfloat16: true}
  crop_px: 256
  crops: 12
  replayed_crops: 36
fine_tuning:
  schedule: {steps: 500, minutes: 8, learning_rate: 0.0003, weight_decay: 0.05, cpu_bfloat16: true}
  crop_px: 256
  crops: 4
  synthetic_crops: 1
