# The PAE paper's set-up, which wants a GPU. A cosine replaces its halving on test plateaus.
data:
  name: s3dis
  points: 4096
  sampler: random
  augment: {rotate: any}
network:
  backbone: pae
  head: {widths: [512, 256, 128], dropout: 0}
schedule: {epochs: 250, batch_size: 32, optimiser: sgd, learning_rate: 0.0005, warm_up: 0, weight_decay: 0}
