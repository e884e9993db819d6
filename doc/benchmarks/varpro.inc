.. _bench-varpro:

CR-VarPro
---------

Seconds are CPU time on one thread. The peers are scipy 1.17.1 and lmfit 1.3.4.

NIST's certified problems
~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro nist``

The 25 separable problems from both of NIST's starts. The table counts the runs, of 50, with
that many right digits in every parameter, and with 3 in every standard error. All fitters
have their defaults, except that "tight" sets scipy's tolerances to 1e-15. Ours is the
slowest, by about ten times.

====================  ==========  ==========  ==========  =============  ==========
fitter                  4 digits    6 digits    8 digits    errors to 3    median s
====================  ==========  ==========  ==========  =============  ==========
CRVarProRegressor             50          50          50             50       0.036
least_squares                 41          27           7             44       0.003
least_squares, tight          46          42          15             46       0.005
lmfit                         44          29           3             46       0.004
====================  ==========  ==========  ==========  =============  ==========

A theta for each curve
~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro_maps``, on an AMD EPYC. The peer is a loop over the curves from a good
start. Both sides get the best of three runs, and our time includes the standard errors. The ratios
moved by a quarter either way from run to run.

10,000 double exponentials of 128 points:

==================  =========  ==============  ==============  ===================
basis                 ours, s    curve_fit, s    times faster    equal to 3 digits
==================  =========  ==============  ==============  ===================
built-in, no start      0.303           4.105          13.527                1.000
a function              1.094           4.105           3.752                1.000
==================  =========  ==============  ==============  ===================

The 1,121 pixels of flim_cfp, with Poisson noise, a measured response and 5% of the cells masked. The
peer convolves by one recursive filter, and minimises the deviance.

=========  ==================  ==============  ===============  ============
  ours, s    least_squares, s    times faster    equal to 0.5%    median, ns
=========  ==================  ==============  ===============  ============
    0.203               1.719           8.451            1.000         2.014
=========  ==================  ==============  ===============  ============

10,000 pairs of Gaussian peaks whose centres lie anywhere, with no start. "best" is the share within
0.1% of the loss of a fit from the truth. Each curve gets a search of its own, which is far slower than
a fit from a start.

======  ===========  =========
  best    converged    seconds
======  ===========  =========
 0.998        0.996     25.344
======  ===========  =========

How often 1.96 standard errors reach the true lifetime, over 10,000 curves. The counts hold one decay.

=============================  =========  ===========
case                             covered    converged
=============================  =========  ===========
two decays, constant noise         0.949        1.000
10,000 photons, 0% background      0.951        1.000
10,000 photons, 5% background      0.952        1.000
300 photons, 0% background         0.950        1.000
300 photons, 5% background         0.947        1.000
=============================  =========  ===========

Double exponentials of 256 points, from a float32 memory map. The peak memory is that of the process,
with its imports and the pages of the map.

========  =========  ============  ===============  =======================
  curves    seconds    us a curve    MB of the map    peak MB, with the map
========  =========  ============  ===============  =======================
   16384      1.254        76.531               16                      702
   65536      3.925        59.892               64                      702
  262144     15.581        59.437              256                      846
========  =========  ============  ===============  =======================

One double exponential. Most of our time is the fixed cost of validation and of some 800 small tensor
operations.

=====================  ==========  ===============  ==============
basis                    ours, ms    curve_fit, ms    times slower
=====================  ==========  ===============  ==============
built-in, given start       5.721            0.556          10.284
built-in, own start        14.786            0.556          26.578
a function                 22.259            0.556          40.010
=====================  ==========  ===============  ==============

Measured decays and spectra
~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro_spectra``. We get no start, and lmfit a good one.

tcspc_atto550, with Poisson noise, a background and a shift of the response. BIC prefers three decays.
Times are in ns, with the error of the last digits in brackets. The two differ a little because lmfit's
model interpolates the shifted decay, and ours is exact for a response joined by straight lines.

=====  ==========================================  ==========  =====  =========
fit    lifetimes and shift                           deviance    BIC    seconds
=====  ==========================================  ==========  =====  =========
ours   1.502(25), 4.182(12), 0.099(1)                    6454   6504      0.103
lmfit  1.487(24), 4.178(12), 0.100(1)                    6479   6529      0.025
ours   0.636(47), 2.696(111), 4.602(70), 0.104(1)        6147   6213      0.414
lmfit  0.613(44), 2.672(106), 4.591(66), 0.105(1)        6154   6220      0.058
=====  ==========================================  ==========  =====  =========

raman_fitspy 1_1 above 100 /cm, as ``VoigtPeaks(8) + Polynomial(1)``. Five of the 16 widths are best at 0.
lmfit stops short of that bound:

==================  ============  =========
fit                         chi2    seconds
==================  ============  =========
ours                15332602.563      1.832
lmfit               15528788.839      8.842
lmfit, widths held  15332602.603      1.906
==================  ============  =========

With those five held, it gives our areas and errors. The last three columns are our areas with
``noise="robust"``, and after three spikes were added, with it and without.

========  ======  =======  =======  =========  ========  ================  ========
  center    area    lmfit    error    lmfit's    robust    spikes, robust    spikes
========  ======  =======  =======  =========  ========  ================  ========
     142  388048   388048     2105       2105    385230            384969    346517
     207  200403   200403     2474       2474    201241            201562  14764644
     249   38338    38338     3272       3272     39695             40349    172293
     315   80060    80060     2382       2382     80883             81258    364740
     382  396690   396690     3379       3379    398036            398641     18959
     463  138800   138800     2436       2436    139560            139994    108401
     591  247598   247598    10334      10333    248860            249415    254773
     643   68085    68083     9178       9176     68221             68280      8803
========  ======  =======  =======  =========  ========  ================  ========

Counts from a lifetime of 12, under pulses every 12.5. Without ``period``, a background stands in for the
earlier pulses.

========  ==========  =======
period      lifetime    error
========  ==========  =======
12.5          11.980    0.020
None           5.111    0.016
========  ==========  =======

On streak_psi, four decays under a Gaussian response with a period of 13,200 ps have the rates 0.225,
0.06806, 0.02123 and 0.000080 per ps. The first three are pyglotaran's. Its last is twice ours, from a model
with the camera's return sweep. On ta_hippius a test holds our three rates to pyglotaran's.

200 random sums of two or three bases, with one or two components each. "best" is as for the peaks above.

==========  ======  ===========
x             best    median, s
==========  ======  ===========
even         0.985        0.426
gapped       0.985        0.350
replicated   1.000        0.394
all          0.990        0.376
==========  ======  ===========

Many curves that share theta
~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro many_targets``

Three lifetimes shared by 10,000 noisy curves of 256 rows. scipy's ``least_squares``
searches the lifetimes from the given start, with ``lstsq`` or one ``nnls`` a curve inside.
Our time is the best of three, and includes all standard errors. scipy's is from one run,
and varied by up to 1.6 times between runs.

==========  =======  =====  =========  ==============  ======================
positive    start        s    scipy s    times faster    excess residual, ppm
==========  =======  =====  =========  ==============  ======================
False       given    0.097      3.226          33.374                  -0.000
False       found    0.163      3.226          19.775                  -0.000
True        given    0.339      5.472          16.148                   0.000
True        found    0.242      5.472          22.586                   0.000
==========  =======  =====  =========  ==============  ======================

Coverage of 95% intervals
~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro coverage``

Two lifetimes shared by three curves of 128 rows. The last line shows what counts do to
intervals that assume constant noise.

========  ========  ======  ===========  ============  =======
data      noise       fits    lifetimes    amplitudes    curve
========  ========  ======  ===========  ============  =======
Gaussian  constant     400        0.939         0.939    0.945
Poisson   poisson      400        0.946         0.953    0.948
Poisson   constant     100        0.680         0.688    0.914
========  ========  ======  ===========  ============  =======

Finding a start
~~~~~~~~~~~~~~~

``python -m benchmarks.varpro starts``

Random problems with up to four components (three decays), which may overlap fully, on even
or uneven x, at scales from 1e-6 to 1e6 and shifts of up to 1e6 ranges. A fit with no
``theta0`` counts if its loss is at most 0.1% above that of a fit started at the truth. The
peak bases miss about 2%.

===============  ==================  ==========
basis              best fit, of 200    median s
===============  ==================  ==========
Exponentials                    200       0.019
GaussianPeaks                   196       0.094
LorentzianPeaks                 197       0.085
Sinusoids                       200       0.032
===============  ==================  ==========

The default basis
~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro tables``

Means over random splits with 25% held out. ``MLPRegressor`` has its defaults, on
standardised X and y. Our defaults were chosen on other splits of these same data sets.

==========  ========  =====  =========  =====  =======
data          splits    R^2    MLP R^2      s    MLP s
==========  ========  =====  =========  =====  =======
concrete           5  0.894      0.872  0.350    0.891
california         3  0.784      0.778  4.649   16.157
==========  ========  =====  =========  =====  =======

Sparse autoencoder
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro autoencoder``

64 ReLU units with their weights in an L1 ball. Here and in the next two cases, "joint" is
full-batch projected gradient on theta and the coefficients, from our start. It has a step
for each block: 1 / L for the coefficients, and a tuned one for theta, whose tuning is not
timed. Our lines are whole fits: the shortest that reaches the peer's last loss, if any
does, and a longer one.

The default solver, "lbfgs", needs under a tenth of the peer's time in all three cases. Our
implementation of Frank-Wolfe did not reproduce the paper's lead in an L1 ball.

mnist10k:

===========  =======  ======  ==========  ==============  ==============
solver         steps       s        loss    time / joint    loss / joint
===========  =======  ======  ==========  ==============  ==============
joint              1   0.062  121794.180           0.006           1.382
joint              9   1.041  108597.469           0.098           1.232
joint             45   5.315   95829.688           0.502           1.087
joint             90  10.596   88121.023           1.000           1.000
lbfgs              2   0.959   85271.111           0.091           0.968
lbfgs             30   5.562   35290.518           0.525           0.400
frank-wolfe       30   9.025   88821.575           0.852           1.008
===========  =======  ======  ==========  ==============  ==============

cifar10_5k:

===========  =======  ======  ==========  ==============  ==============
solver         steps       s        loss    time / joint    loss / joint
===========  =======  ======  ==========  ==============  ==============
joint              1   0.163  190584.328           0.006           1.179
joint              9   2.509  180017.719           0.094           1.114
joint             45  13.840  168090.781           0.519           1.040
joint             90  26.644  161641.703           1.000           1.000
lbfgs              1   1.669  152650.637           0.063           0.944
lbfgs             30  13.325   68902.506           0.500           0.426
frank-wolfe       21  16.325  160611.191           0.613           0.994
frank-wolfe       30  22.036  152978.862           0.827           0.946
===========  =======  ======  ==========  ==============  ==============

Dictionary learning
~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro dictionary``

32 atoms of 8 x 8 pixels in an L1 ball, for 10,000 patches of cifar10_5k.

===========  =======  =====  ========  ==============  ==============
solver         steps      s      loss    time / joint    loss / joint
===========  =======  =====  ========  ==============  ==============
joint              1  0.003  4551.549           0.001           5.484
joint             30  0.268  1421.436           0.094           1.713
joint            150  1.405   968.064           0.493           1.166
joint            300  2.849   829.917           1.000           1.000
lbfgs             11  0.069   787.894           0.024           0.949
lbfgs            100  0.344   454.101           0.121           0.547
frank-wolfe      100  0.346  1202.442           0.121           1.449
===========  =======  =====  ========  ==============  ==============

Blind deconvolution
~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro deconvolution``

A 9-tap kernel in an L2 ball, from 5,600 blurred rows of fashion10k images.

===========  =======  =====  =======  ==============  ==============
solver         steps      s     loss    time / joint    loss / joint
===========  =======  =====  =======  ==============  ==============
joint              1  0.002  358.188           0.001           5.497
joint             60  0.220  272.586           0.103           4.183
joint            300  1.022  100.390           0.480           1.541
joint            600  2.128   65.161           1.000           1.000
lbfgs              3  0.089   29.777           0.042           0.457
lbfgs             51  0.247   18.937           0.116           0.291
frank-wolfe        3  0.115   49.883           0.054           0.766
frank-wolfe      200  0.584   19.160           0.275           0.294
===========  =======  =====  =======  ==============  ==============

Few-shot learning
~~~~~~~~~~~~~~~~~

``python -m benchmarks.varpro few_shot``

cifar10_5k at 96 x 96 pixels through ``timm/resnet18.a1_in1k``, which is downloaded. Each of
three episodes has 10 labelled images a class and 1,000 test images. Ours takes 3 bilevel
steps on the last convolution, and LP-FT 20 steps of Adam on that layer and the probe;
neither was tuned. The time of the frozen layers is left out. Our implementation did not
reproduce a gain over frozen ridge.

==================  ==========  =====
method                accuracy      s
==================  ==========  =====
CRVarProClassifier       0.563  2.982
frozen ridge             0.565  0.072
linear probe             0.549  0.110
LP-FT                    0.557  4.369
==================  ==========  =====
