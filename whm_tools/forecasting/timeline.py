from dataclasses import dataclass
import numpy as np
DAY=86400*10**6;WEEK=7*DAY;YEAR=365.25*DAY;MONDAY=4*DAY
class Timeline:
    def __init__(s,S,H):
        s.horizon=H;n=np.array([len(x[0]) for x in S]);s.first=np.r_[0,n.cumsum()[:-1]];s.anchor=s.first+n-H
        s.series=np.repeat(np.arange(len(S)),n);s.wall=s.time=np.concatenate([x[0].as_unit('us').asi8 for x in S])
        s.values=np.concatenate([np.r_[x[1],np.full(H,np.nan)] for x in S]);s.covariates=np.concatenate([x[2] for x in S])
        st=int(s.wall[1]-s.wall[0]);s.step=np.full(len(S),st);z=0*s.series;s.st=st
        mo=s.wall.astype('M8[us]').astype('M8[M]').astype(int)%12
        c,sl=((24,168),[s.wall%DAY//st,s.wall%WEEK//st]) if st<DAY else ((7,1),[s.wall%WEEK//DAY,z]) if st==DAY else ((1,1),[z,z]) if st==WEEK or st>300*DAY else ((12 if st<40*DAY else 4,1),[mo,z])
        s.cycles=np.tile(c,(len(S),1));s.slots=np.array(sl,np.int16);s.has_years=st<=WEEK and (n.max()-H)*st>1.1*YEAR;s.years=(n.max()-H)*st/YEAR
        s.day=(s.wall.astype('M8[us]').astype('M8[D]')-s.wall.astype('M8[us]').astype('M8[M]')).astype(int); s.events={}
    def row_before(s,row,shift): return np.maximum(row-shift//s.st,s.first[s.series[row]])
    def calendar(s,row):
        w=s.wall[row];o=[]
        if s.st<DAY: a=2*np.pi*(w%DAY/DAY).astype('f4');o+=[np.sin(a),np.cos(a),np.sin(2*a),np.cos(2*a)]
        if s.st<=DAY: d=(w-MONDAY)%WEEK//DAY;o+=[d==k for k in (0,4,5,6)]
        if s.years>1.5 and s.st<300*DAY: a=2*np.pi*(w%YEAR/YEAR).astype('f4');o+=[np.sin(a),np.cos(a)]
        return o
