.. Written by `python -m benchmarks.scoreboard`.

.. rubric:: Pixels

============  =================  ====================  ======  ======  ================  ==========  ===  =========
data          task               estimator             ours    peer    strongest peer    result      s    s, peer
============  =================  ====================  ======  ======  ================  ==========  ===  =========
fashion10k †  clusters           DDCLClusterer         0.614   0.616   UMAP + mixture    level       1.7  3.0
fashion10k †  10 labels a class  KernelVICRegEmbedder  0.706   0.698   the columns       level       2.7  0.0
fashion10k †  accuracy           DeepLDATransformer    0.783   0.825   SVC               **behind**  1.9  2.8
fashion10k    accuracy           CRVarProClassifier    0.817   0.825   SVC               level       2.3  2.8
fashion10k    accuracy           PMHRobustClassifier   0.811   0.825   SVC               **behind**  3.3  2.8
============  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Embeddings

========  =================  ====================  ======  ======  ================  ==========  ===  =========
data      task               estimator             ours    peer    strongest peer    result      s    s, peer
========  =================  ====================  ======  ======  ================  ==========  ===  =========
agnews †  clusters           DDCLClusterer         0.827   0.826   PCA + KMeans      level       1.7  0.1
agnews †  10 labels a class  KernelVICRegEmbedder  0.805   0.836   UMAP              **behind**  2.6  2.4
agnews †  accuracy           DeepLDATransformer    0.866   0.873   SVC               level       1.0  2.1
agnews    accuracy           CRVarProClassifier    0.873   0.873   SVC               level       1.5  2.1
agnews †  accuracy           PMHRobustClassifier   0.872   0.873   SVC               level       2.3  2.1
========  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Word counts

================  =================  ====================  ======  ======  ================  ==========  ====  =========
data              task               estimator             ours    peer    strongest peer    result      s     s, peer
================  =================  ====================  ======  ======  ================  ==========  ====  =========
agnews, TF-IDF †  clusters           DDCLClusterer         0.462   0.512   UMAP + mixture    **behind**  2.0   2.8
agnews, TF-IDF †  10 labels a class  KernelVICRegEmbedder  0.628   0.624   UMAP              level       3.1   2.7
agnews, TF-IDF    accuracy           DeepLDATransformer    0.837   0.834   SVC               level       26.7  4.4
agnews, TF-IDF †  accuracy           CRVarProClassifier    0.835   0.834   SVC               level       3.0   4.4
agnews, TF-IDF    accuracy           PMHRobustClassifier   0.837   0.834   SVC               level       4.1   4.4
================  =================  ====================  ======  ======  ================  ==========  ====  =========

.. rubric:: Cells

=================  =================  ====================  ======  ======  ================  ==========  ===  =========
data               task               estimator             ours    peer    strongest peer    result      s    s, peer
=================  =================  ====================  ======  ======  ================  ==========  ===  =========
pbmc_3protocols †  clusters           DDCLClusterer         0.593   0.596   KMeans            level       1.2  0.2
pbmc_3protocols †  10 labels a class  KernelVICRegEmbedder  0.902   0.901   PCA               level       1.9  0.1
pbmc_3protocols †  accuracy           DeepLDATransformer    0.943   0.947   LDA               level       1.2  0.1
pbmc_3protocols    accuracy           CRVarProClassifier    0.951   0.947   LDA               level       1.2  0.1
pbmc_3protocols †  accuracy           PMHRobustClassifier   0.937   0.947   LDA               **behind**  1.7  0.1
=================  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Tables

==========  =================  ====================  ======  ======  =================  ==========  ===  =========
data        task               estimator             ours    peer    strongest peer     result      s    s, peer
==========  =================  ====================  ======  ======  =================  ==========  ===  =========
satimage †  clusters           DDCLClusterer         0.701   0.776   UMAP + mixture     **behind**  1.1  2.2
satimage    10 labels a class  KernelVICRegEmbedder  0.819   0.833   UMAP               **behind**  2.3  2.2
satimage †  accuracy           DeepLDATransformer    0.841   0.902   ExtraTrees         **behind**  0.3  0.2
satimage    accuracy           CRVarProClassifier    0.904   0.902   ExtraTrees         level       1.2  0.2
satimage †  accuracy           PMHRobustClassifier   0.897   0.902   ExtraTrees         level       1.0  0.2
concrete    R²                 CRVarProRegressor     0.934   0.918   gradient boosting  ahead       0.4  0.1
concrete †  R²                 PMHRobustRegressor    0.883   0.918   gradient boosting  **behind**  0.6  0.1
==========  =================  ====================  ======  ======  =================  ==========  ===  =========

.. rubric:: Spectra

==================  =================  ====================  ======  ======  ================  ==========  ===  =========
data                task               estimator             ours    peer    strongest peer    result      s    s, peer
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
cassava, year       clusters           DDCLClusterer         0.609   0.687   UMAP + KMeans     **behind**  0.5  0.3
cassava, year       10 labels a class  KernelVICRegEmbedder  0.750   0.773   the columns       **behind**  0.7  0.0
cassava, year       accuracy           DeepLDATransformer    0.937   0.988   ridge             **behind**  0.9  0.0
cassava, year       accuracy           CRVarProClassifier    0.984   0.988   ridge             level       0.8  0.0
cassava, year       accuracy           PMHRobustClassifier   0.837   0.988   ridge             **behind**  1.0  0.0
cassava, pigment    R²                 CRVarProRegressor     0.936   0.909   ridge             ahead       0.8  0.0
cassava, pigment †  R²                 PMHRobustRegressor    0.924   0.909   ridge             ahead       1.0  0.0
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
