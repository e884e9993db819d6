.. _bench-pmh:

PMH
---

All models have their defaults, and figures are means over three seeds. "Plain" is
``PMHRobustClassifier(strength=0)``. CORAL and subspace alignment are skada 0.6.0's
adapters in front of that network, or of the ridge on corn, and see shifted rows without
labels. Seconds are CPU time on one thread. The defaults were chosen with other seeds,
but on these same data sets.

Lighting (D3)
~~~~~~~~~~~~~

``python -m benchmarks.pmh lighting``

mnist10k with pixels in [0, 1]: 6,000 images to train and 4,000 to test. The shift adds
the 3 x 3 lowest cosine patterns, each with deviation 0.3. "Augmented rows" adds two
shifted copies of each image, and takes twice the steps.

==================  =======  =========  =========
method                clean    shifted    seconds
==================  =======  =========  =========
plain                 0.956      0.327      3.949
MLPClassifier         0.944      0.275     11.024
matched               0.955      0.955      5.772
isotropic             0.962      0.674      7.009
wrong                 0.956      0.502      5.672
signal                0.932      0.122      5.973
augmented rows        0.959      0.956      8.193
CORAL                 0.924      0.645
subspace alignment    0.959      0.396
==================  =======  =========  =========

The matched arm loses nothing, and no control comes near it. Training on augmented rows
does as well.

White noise (D2)
~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh noise``

The same images, with noise of deviation 0.5.

==================  =======  =========  =========
method                clean    shifted    seconds
==================  =======  =========  =========
plain                 0.956      0.796      3.949
D2, noise_std=0.5     0.965      0.933      6.045
D2, default           0.961      0.892      6.151
augmented rows        0.958      0.886      6.404
CORAL                 0.932      0.834
subspace alignment    0.960      0.825
==================  =======  =========  =========

An adversary (D7)
~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh adversarial``

Accuracy on 1,000 of those test images, under 40 steps of projected gradient ascent on
each final network: within 0.1 of every pixel, in [0, 1], from one random start.
"Isotropic" has the trace of "D7". Adversarial training uses the same network and number
of steps, with a 5-step attack on each batch.

====================  =======  ==========  =========
method                  clean    attacked    seconds
====================  =======  ==========  =========
plain                   0.955       0.116      3.949
D7                      0.965       0.857     11.176
D7, adaptive=False      0.960       0.065      9.080
isotropic               0.968       0.630      6.697
adversarial training    0.979       0.844     23.211
====================  =======  ==========  =========

The fixed Sigma of the paper (``adaptive=False``) does worse than plain training. The
default matches adversarial training under this attack in half the time, with lower clean
accuracy. No stronger attack was tried.

Another instrument, with pairs (D4)
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh corn``

Corn spectra: 55 training samples, 20 of them also measured on the new instrument, and 25
to test there. R² is the mean over all six moves and four targets. Every ridge penalty is
chosen by leave-one-out error.

==============================  ======
method                              R2
==============================  ======
ridge, on the first instrument   0.818
ridge                           -7.981
PMH, linear                      0.779
NuisanceAdapter(ridge)           0.775
ridge, pairs added as rows       0.781
direct standardisation           0.592
CORAL                            0.615
subspace alignment               0.443
==============================  ======

PMH beats direct standardisation. It ties with adding the 20 new spectra as training rows
under their partners' labels, which needs the paired samples to have labels.

An unlabelled target (D4)
~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh unlabelled``

Accuracy on the target rows, whose labels no method sees: all moves between the
Office-Caltech domains (12 with SURF, 6 with GoogLeNet), and each of 7 gas batches to the
next. Columns are standardised over source and target together.

========================  =====  =======  =======  ====================
data                        PMH    plain    CORAL    subspace alignment
========================  =====  =======  =======  ====================
office_caltech_surf       0.483    0.477    0.484                 0.385
office_caltech_googlenet  0.943    0.936    0.910                 0.869
gas_drift                 0.812    0.752    0.743                 0.802
========================  =====  =======  =======  ====================

PMH is above plain training on all three, and just under CORAL on SURF.

A domain left out (D1)
~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh left_out``

Accuracy on each domain in turn, trained on all the others. "Pooled" is plain training on
those rows. Rank and eigengap are means over the fits.

========================  ========  =====  ======  ======  ==========
data                        pooled    PMH    gain    rank    eigengap
========================  ========  =====  ======  ======  ==========
office_caltech_surf          0.582  0.577  -0.005  14.000       1.221
office_caltech_googlenet     0.966  0.962  -0.004   7.667       1.699
gas_drift                    0.890  0.900   0.010   2.625       3.100
========================  ========  =====  ======  ======  ==========

There is no reliable gain. The shifts between these domains overlap the signal, so the
default strength is low. That rule was set after a strength of 1 lost accuracy on gas drift.

Misleading columns (D5)
~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh columns``

satimage, standardised, plus six made-up columns that tell the class in training and are
shuffled in the test. "Recovered" is the share of plain training's loss that is won back.
"Augmented rows" adds a copy with those columns shuffled.

==========================  =========  ===========
method                        shifted    recovered
==========================  =========  ===========
plain                           0.420        0.000
PMH                             0.900        0.976
augmented rows                  0.894        0.963
plain, without the columns      0.912        1.000
==========================  =========  ===========

If you can drop the columns, do.

Sensor drift (D6)
~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh sequences``

500 satimage rows are each read 8 times under a simulated random walk, and the test rows
at its step 400. "Augmented rows" adds a copy moved by resampled steps. First, three random
patterns over the 36 sensors drift:

==============  =======  =========  ===========
method            clean    shifted    recovered
==============  =======  =========  ===========
plain             0.857      0.760        0.000
PMH               0.857      0.857        1.005
augmented rows    0.855      0.834        0.768
==============  =======  =========  ===========

Then three of the four spectral bands drift. Their levels also tell the class, so ignoring
them costs clean accuracy, and less is recovered:

==============  =======  =========  ===========
method            clean    shifted    recovered
==============  =======  =========  ===========
plain             0.851      0.527        0.000
PMH               0.823      0.728        0.621
augmented rows    0.845      0.590        0.192
==============  =======  =========  ===========

Cost of the penalty
~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.pmh cost``

The time of a training step of the default network, as the median of three runs.

=================================  ===================
case                                 penalised / plain
=================================  ===================
784 columns, rank 9                              1.516
784 columns, isotropic                           1.804
784 columns, isotropic, on layers                1.981
36 columns, rank 1                               1.745
36 columns, isotropic                            1.774
=================================  ===================

Very wide rows
~~~~~~~~~~~~~~

``python -m benchmarks.pmh wide``

One seed, on generated data under a random offset, with 16 hidden units.

=================  =========  =========
case                 shifted    seconds
=================  =========  =========
200 x 100,000, D3      1.000     18.802
=================  =========  =========
