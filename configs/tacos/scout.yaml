# Tunes the scout on a lab's scribbles, on any CPU.
crop_px: 128
batch: 8
synthetic_crops: 4
# Its deep features have unit length, so the steps between them are small.
objective: {high_sigma: 0.002}
# The scout tells crystal from glue by colour, so hue and saturation stay nearly as they are.
augmentation: {saturation: 0.05, hue: 0.01, grey_chance: 0}
schedule: {minutes: 10, learning_rate: 0.0005, cpu_bfloat16: true}
